package penstock.client;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.StatusRuntimeException;
import java.time.Duration;
import java.util.List;
import java.util.Objects;
import java.util.Set;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.TimeUnit;
import penstock.v1.RateLimiterGrpc;
import penstock.v1.RefundRequest;
import penstock.v1.RefundResponse;
import penstock.v1.ReportRequest;
import penstock.v1.ReportResponse;
import penstock.v1.ShouldRateLimitBatchRequest;
import penstock.v1.ShouldRateLimitRequest;

/**
 * One connection to a sidecar at "host:port" or "unix:///PATH". Threads may share it. A failed RPC
 * throws {@link StatusRuntimeException}.
 */
public final class Client implements AutoCloseable {
  private final OnUnreachable onUnreachable;
  private final Connection connection;
  private final Pacer pacer = new Pacer();
  private final Set<CompletableFuture<Decision>> waits = ConcurrentHashMap.newKeySet();

  /** Connects without TLS, with a deadline of one second for each RPC. */
  public Client(String target, OnUnreachable onUnreachable) {
    this(target, onUnreachable, Duration.ofSeconds(1));
  }

  public Client(String target, OnUnreachable onUnreachable, Duration timeout) {
    this(target, onUnreachable, timeout, InsecureChannelCredentials.create());
  }

  public Client(
      String target,
      OnUnreachable onUnreachable,
      Duration timeout,
      ChannelCredentials credentials) {
    this.onUnreachable = Objects.requireNonNull(onUnreachable, "onUnreachable");
    connection = new Connection(target, credentials, timeout);
  }

  /** Asks once. The caller observes the decision's delay and holds its lease. */
  public Decision check(ShouldRateLimitRequest call) {
    try {
      return new Decision(connection.invoke(RateLimiterGrpc.getShouldRateLimitMethod(), call));
    } catch (StatusRuntimeException error) {
      return standIn(error);
    }
  }

  /** {@link #check}, without blocking. */
  public CompletableFuture<Decision> checkAsync(ShouldRateLimitRequest call) {
    return connection
        .invokeAsync(RateLimiterGrpc.getShouldRateLimitMethod(), call)
        .handle((response, error) -> error == null ? new Decision(response) : standIn(error));
  }

  /**
   * Completes when the call may go ahead, pacing its caller at the sustained rate. Outlasts an
   * unreachable sidecar, until the future is cancelled. May fail with {@link NeverFitsException}.
   */
  public CompletableFuture<Decision> waitAsync(ShouldRateLimitRequest call) {
    CompletableFuture<Decision> result = new Wait(connection, pacer, call).result;
    waits.add(result);
    result.whenComplete((decision, error) -> waits.remove(result));
    if (connection.timer.isShutdown()) {
      result.cancel(false);
    }
    return result;
  }

  /** {@link #waitAsync}, blocking. Interrupting the thread cancels it. */
  public Decision waitFor(ShouldRateLimitRequest call) throws InterruptedException {
    CompletableFuture<Decision> result = waitAsync(call);
    try {
      return result.get();
    } catch (InterruptedException interrupted) {
      if (!result.cancel(false)) {
        result.thenAccept(decision -> hold(decision).releaseAsync());
      }
      throw interrupted;
    } catch (ExecutionException failed) {
      throw unchecked(failed.getCause());
    }
  }

  /** Checks, waits out any delay, and gives the lease, for try-with-resources. */
  public Lease reserve(ShouldRateLimitRequest call) throws RefusedException, InterruptedException {
    Decision decision = check(call);
    if (!decision.allowed()) {
      throw new RefusedException(decision);
    }
    Lease lease = hold(decision, call);
    try {
      TimeUnit.NANOSECONDS.sleep(decision.delay().toNanos());
    } catch (InterruptedException interrupted) {
      lease.releaseAsync();
      throw interrupted;
    }
    return lease;
  }

  /** Starts renewing the decision's lease, if it has one. */
  public Lease hold(Decision decision) {
    return new Lease(connection, decision);
  }

  /** The same for a lease that also reports what is recorded for meters that reserved nothing. */
  public Lease hold(Decision decision, ShouldRateLimitRequest call) {
    return new Lease(connection, decision, call);
  }

  /** Decides up to 1,000 independent calls in one round trip. */
  public List<Decision> batch(List<ShouldRateLimitRequest> calls) {
    var request = ShouldRateLimitBatchRequest.newBuilder().addAllRequests(calls).build();
    var reply = connection.invoke(RateLimiterGrpc.getShouldRateLimitBatchMethod(), request);
    return reply.getResponsesList().stream().map(Decision::new).toList();
  }

  /** Records what a finished call cost on a meter. */
  public ReportResponse report(ReportRequest request) {
    return connection.invoke(RateLimiterGrpc.getReportMethod(), request);
  }

  /**
   * Gives back units that {@code charge} took. Gives nothing back to a window that has ended, or
   * for a call that was not charged.
   */
  public RefundResponse refund(RefundRequest request, Decision charge) {
    return refund(request.toBuilder().setChargedAt(charge.response().getChargedAt()).build());
  }

  /** Gives back the use of the request's {@code charged_at} or, without one, the newest. */
  public RefundResponse refund(RefundRequest request) {
    return connection.invoke(RateLimiterGrpc.getRefundMethod(), request);
  }

  /** Cancels the waits in progress, and leaves any open lease to expire. */
  @Override
  public void close() {
    connection.close();
    waits.forEach(wait -> wait.cancel(false));
  }

  private Decision standIn(Throwable error) {
    if (onUnreachable == OnUnreachable.THROW || !Connection.isUnreachable(error)) {
      throw unchecked(error);
    }
    return onUnreachable == OnUnreachable.ALLOW
        ? Decision.ALLOWED_UNREACHABLE
        : Decision.REFUSED_UNREACHABLE;
  }

  private static RuntimeException unchecked(Throwable error) {
    return error instanceof RuntimeException runtime ? runtime : new IllegalStateException(error);
  }
}
