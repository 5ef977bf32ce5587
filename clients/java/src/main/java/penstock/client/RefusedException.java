package penstock.client;

/** {@link Client#reserve} was refused. */
public final class RefusedException extends Exception {
  private static final long serialVersionUID = 1;

  private final transient Decision decision;

  RefusedException(Decision decision) {
    super(decision.response().getMessage());
    this.decision = decision;
  }

  /** Has the wait, and the headers and body for a 429. */
  public Decision decision() {
    return decision;
  }
}
