package penstock.client;

/** No wait would let the call through: it costs more than a limit can hold. */
public final class NeverFitsException extends RuntimeException {
  private static final long serialVersionUID = 1;

  NeverFitsException(String rule) {
    super("the call can never fit the rule " + rule);
  }
}
