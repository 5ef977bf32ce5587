package penstock.client;

import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.CompletionStage;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import penstock.v1.RateLimiterGrpc;
import penstock.v1.RenewRequest;
import penstock.v1.ReportRequest;
import penstock.v1.SettleRequest;
import penstock.v1.ShouldRateLimitRequest;

/** Renews a decision's slots and reservations until it is closed. Threads may share it. */
public final class Lease implements AutoCloseable {
  private static final int RENEWALS_PER_TERM = 3;

  private final Connection connection;
  private final Decision decision;
  // Null if amounts without an estimate are not to be reported.
  private final ShouldRateLimitRequest call;
  private final Map<String, Long> unreserved = new HashMap<>();
  private final String leaseId;
  private final SettleRequest.Builder settlement = SettleRequest.newBuilder();
  private final CompletableFuture<Void> lost = new CompletableFuture<>();
  private Future<?> renewal;
  private boolean done;

  Lease(Connection connection, Decision decision) {
    this(connection, decision, null);
  }

  Lease(Connection connection, Decision decision, ShouldRateLimitRequest call) {
    this.call = call;
    this.connection = connection;
    this.decision = decision;
    leaseId = decision.response().getLeaseId();
    if (!leaseId.isEmpty()) {
      schedule(Decision.toJava(decision.response().getLeaseTtl()));
    }
  }

  /** Completes if a renewal finds that the lease has expired. */
  public CompletionStage<Void> lost() {
    return lost.minimalCompletionStage();
  }

  /** The answer that gave the lease. */
  public Decision decision() {
    return decision;
  }

  /** Says what the call has used of a meter in all. Without this, the estimate stands. */
  public synchronized void record(String meter, long amount) {
    if (amount < 0) {
      throw new IllegalArgumentException("an amount cannot be negative");
    }
    if (call == null || decision.response().containsReserved(meter)) {
      settlement.putAmounts(meter, amount);
    } else {
      unreserved.put(meter, amount);
    }
  }

  /** Says which HTTP status the call ended with. Without this, the call is counted. */
  public synchronized void setStatus(int status) {
    settlement.setStatus(status);
  }

  /**
   * Frees the slots, and settles the amounts and the status, without blocking. Never fails: a lease
   * that cannot be settled expires.
   */
  public synchronized CompletableFuture<Void> releaseAsync() {
    stopRenewing();
    List<CompletableFuture<?>> rpcs = new ArrayList<>();
    unreserved.forEach((meter, amount) -> rpcs.add(report(meter, amount)));
    // A report cannot be repeated safely.
    unreserved.clear();
    if (!leaseId.isEmpty()) {
      SettleRequest request = settlement.setLeaseId(leaseId).build();
      rpcs.add(connection.invokeAsync(RateLimiterGrpc.getSettleMethod(), request));
    }
    return CompletableFuture.allOf(rpcs.toArray(CompletableFuture<?>[]::new))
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

  private CompletableFuture<?> report(String meter, long amount) {
    var request = ReportRequest.newBuilder().setDomain(call.getDomain()).setKey(call.getKey());
    request.setIp(call.getIp()).setEndpoint(call.getEndpoint());
    request.putAllAttributes(call.getAttributesMap()).setMeter(meter).setAmount(amount);
    return connection.invokeAsync(RateLimiterGrpc.getReportMethod(), request.build());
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
