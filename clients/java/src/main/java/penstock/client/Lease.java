package penstock.client;

import java.time.Duration;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import penstock.v1.RateLimiterGrpc;
import penstock.v1.ReleaseRequest;
import penstock.v1.RenewRequest;

/** Renews a decision's concurrency slots until it is closed. */
public final class Lease implements AutoCloseable {
  private static final int RENEWALS_PER_TERM = 3;

  private final Connection connection;
  private final String leaseId;
  private final CompletableFuture<Void> lost = new CompletableFuture<>();
  private Future<?> renewal;
  private boolean done;

  Lease(Connection connection, Decision decision) {
    this.connection = connection;
    leaseId = decision.response().getLeaseId();
    if (!leaseId.isEmpty()) {
      schedule(Decision.toJava(decision.response().getLeaseTtl()));
    }
  }

  /** Completes if a renewal finds that the slots have expired. */
  public CompletionStage<Void> lost() {
    return lost.minimalCompletionStage();
  }

  /** Frees the slots without blocking. Never fails: a slot that cannot be released expires. */
  public CompletableFuture<Void> releaseAsync() {
    if (leaseId.isEmpty()) {
      return CompletableFuture.completedFuture(null);
    }
    stopRenewing();
    ReleaseRequest request = ReleaseRequest.newBuilder().setLeaseId(leaseId).build();
    return connection
        .invokeAsync(RateLimiterGrpc.getReleaseMethod(), request)
        .handle((reply, error) -> null);
  }

  @Override
  public void close() {
    releaseAsync().join();
  }

  synchronized void stopRenewing() {
    done = true;
    if (renewal != null) {
      renewal.cancel(false);
    }
  }

  private synchronized boolean isDone() {
    return done;
  }

  private synchronized void schedule(Duration term) {
    if (!done) {
      long pauseNanos = term.toNanos() / RENEWALS_PER_TERM;
      renewal = connection.timer.schedule(() -> renew(term), pauseNanos, TimeUnit.NANOSECONDS);
    }
  }

  private void renew(Duration term) {
    RenewRequest request = RenewRequest.newBuilder().setLeaseId(leaseId).build();
    connection
        .invokeAsync(RateLimiterGrpc.getRenewMethod(), request)
        .whenCompleteAsync(
            (reply, error) -> {
              if (error != null) {
                schedule(term);
              } else if (reply.getRenewed()) {
                schedule(Decision.toJava(reply.getLeaseTtl()));
              } else if (!isDone()) {
                lost.complete(null);
              }
            },
            Connection.CALLBACKS);
  }
}
