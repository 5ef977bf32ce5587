package penstock.client;

import java.util.List;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Future;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;
import penstock.v1.RateLimiterGrpc;
import penstock.v1.ShouldRateLimitRequest;
import penstock.v1.ShouldRateLimitResponse;

/** One call's way from a peek, through its turn, to a grant. Every step runs on the timer thread. */
final class Wait {
  // docs/clients.md explains these figures.
  private static final double STRETCH = 1.005;
  private static final double CATCH_UP = 0.0025;
  private static final long FIRST_BACKOFF_NANOS = 50_000_000L;
  private static final long LAST_BACKOFF_NANOS = 5_000_000_000L;
  private static final long MOST_JITTER_NANOS = 1_000_000_000L;

  final CompletableFuture<Decision> result = new CompletableFuture<>();

  private final Connection connection;
  private final Pacer pacer;
  private final ShouldRateLimitRequest call;
  private final Runnable waiter = this::whenFirst;
  private long backoffNanos = FIRST_BACKOFF_NANOS;
  private long periodNanos;
  private long intervalNanos;

  // What a cancellation must undo.
  private Future<?> sleep = CompletableFuture.completedFuture(null);
  private Pacer.Lane lane;
  private Lease lease;

  Wait(Connection connection, Pacer pacer, ShouldRateLimitRequest call) {
    this.connection = connection;
    this.pacer = pacer;
    this.call = call;
    result.whenComplete(
        (decision, error) -> {
          if (error != null) {
            connection.timer.execute(this::abandon);
          }
        });
    connection.timer.execute(this::peek);
  }

  private void peek() {
    ask(call.toBuilder().setPeek(true).build(), preview -> queue(preview.response()));
  }

  private void queue(ShouldRateLimitResponse preview) {
    periodNanos = Decision.toJava(preview.getPeriod()).toNanos();
    long cost = call.hasCost() ? call.getCost() : 1;
    intervalNanos = (long) (STRETCH * periodNanos * cost / Math.max(preview.getLimit(), 1));
    var caller = call.toBuilder().clearEndpoint().clearCost().clearPeek().build();
    lane = pacer.lane(List.of(preview.getRule(), caller));
    lane.join(waiter);
  }

  private void whenFirst() {
    after(
        lane.pauseNanos(),
        () -> {
          lane.take(intervalNanos, (long) (CATCH_UP * periodNanos));
          leaveLane();
          charge();
        });
  }

  private void charge() {
    ask(
        call,
        decision -> {
          if (decision.allowed()) {
            grant(decision);
          } else {
            retry(decision);
          }
        });
  }

  private void grant(Decision decision) {
    Lease held = new Lease(connection, decision);
    lease = held;
    Runnable deliver =
        () -> {
          held.stopRenewing();
          if (!result.complete(decision)) {
            held.releaseAsync();
          }
        };
    after(decision.delay().toNanos(), () -> Connection.CALLBACKS.execute(deliver));
  }

  private void retry(Decision refusal) {
    backoffNanos = FIRST_BACKOFF_NANOS;
    long pauseNanos = refusal.retryAfter().orElseThrow().toNanos();
    long jitterNanos = random(Math.min(pauseNanos / 10, MOST_JITTER_NANOS));
    after(pauseNanos + jitterNanos, pauseNanos < intervalNanos ? this::charge : this::peek);
  }

  private void ask(ShouldRateLimitRequest request, Consumer<Decision> next) {
    connection
        .invokeAsync(RateLimiterGrpc.getShouldRateLimitMethod(), request)
        .whenCompleteAsync(
            (response, error) -> {
              if (error == null) {
                answered(new Decision(response), next);
              } else if (Connection.isUnreachable(error)) {
                after(backoffNanos + random(backoffNanos / 2), this::peek);
                backoffNanos = Math.min(2 * backoffNanos, LAST_BACKOFF_NANOS);
              } else {
                fail(error);
              }
            },
            connection.timer);
  }

  private void answered(Decision decision, Consumer<Decision> next) {
    if (result.isDone()) {
      new Lease(connection, decision).releaseAsync();
    } else if (!decision.allowed() && decision.retryAfter().isEmpty()) {
      fail(new NeverFitsException(decision.response().getRule()));
    } else {
      next.accept(decision);
    }
  }

  private void after(long pauseNanos, Runnable step) {
    if (!result.isDone()) {
      sleep = connection.timer.schedule(step, pauseNanos, TimeUnit.NANOSECONDS);
    }
  }

  private void fail(Throwable error) {
    Connection.CALLBACKS.execute(() -> result.completeExceptionally(error));
  }

  private void abandon() {
    sleep.cancel(false);
    leaveLane();
    if (lease != null) {
      lease.releaseAsync();
    }
  }

  private void leaveLane() {
    if (lane != null) {
      lane.leave(waiter);
      lane = null;
    }
  }

  private static long random(long most) {
    return ThreadLocalRandom.current().nextLong(most + 1);
  }
}
