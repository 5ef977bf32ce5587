package penstock.client;

import java.time.Duration;
import java.util.Optional;
import penstock.v1.ShouldRateLimitResponse;
import penstock.v1.Verdict;

/** The sidecar's answer or, if {@code unreachable}, the one that {@link OnUnreachable} stands in. */
public record Decision(ShouldRateLimitResponse response, boolean unreachable) {
  static final Decision ALLOWED_UNREACHABLE =
      new Decision(
          ShouldRateLimitResponse.newBuilder().setVerdict(Verdict.VERDICT_ALLOW).build(), true);
  static final Decision REFUSED_UNREACHABLE =
      refusal("rate_limiter_unreachable", "The rate limiter cannot be reached");

  Decision(ShouldRateLimitResponse response) {
    this(response, false);
  }

  public boolean allowed() {
    return response.getVerdict() == Verdict.VERDICT_ALLOW;
  }

  /** How long an allowed call must wait for its turn in a leaky bucket. */
  public Duration delay() {
    return toJava(response.getDelay());
  }

  /** How long until a refused call would pass. Empty if it is allowed or can never fit. */
  public Optional<Duration> retryAfter() {
    return response.hasRetryAfter()
        ? Optional.of(toJava(response.getRetryAfter()))
        : Optional.empty();
  }

  static Duration toJava(com.google.protobuf.Duration duration) {
    return Duration.ofSeconds(duration.getSeconds(), duration.getNanos());
  }

  private static Decision refusal(String error, String message) {
    String body = "{\"error\":\"%s\",\"message\":\"%s\",\"retry_after_seconds\":1}";
    return new Decision(
        ShouldRateLimitResponse.newBuilder()
            .setVerdict(Verdict.VERDICT_REFUSE)
            .setError(error)
            .setMessage(message)
            .setRetryAfter(com.google.protobuf.Duration.newBuilder().setSeconds(1))
            .putHeaders("Retry-After", "1")
            .setBody(body.formatted(error, message))
            .build(),
        true);
  }
}
