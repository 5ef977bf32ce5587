import com.google.gson.FieldNamingPolicy;
import com.google.gson.Gson;
import com.google.gson.GsonBuilder;
import com.google.gson.annotations.SerializedName;
import io.grpc.Status;
import io.grpc.TlsChannelCredentials;
import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayDeque;
import java.util.Collection;
import java.util.Deque;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;
import java.util.stream.Collectors;
import java.util.stream.Stream;
import penstock.client.Client;
import penstock.client.Decision;
import penstock.client.Lease;
import penstock.client.NeverFitsException;
import penstock.client.OnUnreachable;
import penstock.client.RefusedException;
import penstock.v1.LimitStatus;
import penstock.v1.RefundRequest;
import penstock.v1.ReportRequest;
import penstock.v1.ShouldRateLimitRequest;

/** Runs the commands of clients/tests/driver.py. */
public final class Driver {
  static final class Call {
    String domain = "", key = "", ip = "", endpoint = "";
    Long cost;
    Map<String, String> attributes = Map.of();
    Map<String, Long> reserve = Map.of();
    boolean peek, allLimits;

    ShouldRateLimitRequest request() {
      var call = ShouldRateLimitRequest.newBuilder().setDomain(domain).setKey(key).setIp(ip);
      if (cost != null) call.setCost(cost);
      call.setEndpoint(endpoint).putAllAttributes(attributes).setPeek(peek);
      return call.putAllReserve(reserve).setAllLimits(allLimits).build();
    }
  }

  static final class Command {
    String op, target, policy, meter, ca;
    double timeout, cancelAfter;
    int amount, workers, each, status;
    Map<String, Long> amounts;

    @SerializedName("throws")
    boolean fails;

    Call call = new Call();
    List<Call> calls;
  }

  private static final Deque<Lease> leases = new ArrayDeque<>();
  private static Client client;
  private static Decision decision;
  private static long start;
  private static int checks;

  private static double elapsed() {
    return (System.nanoTime() - start) / 1e9;
  }

  private static Object decided(Decision result) {
    decision = result;
    var byRule = Collectors.toMap(LimitStatus::getRule, LimitStatus::getRemaining);
    return Map.of(
        "limits", result.response().getLimitsList().stream().collect(byRule),
        "allowed", result.allowed(),
        "unreachable", result.unreachable(),
        "rule", result.response().getRule(),
        "remaining", result.response().getRemaining(),
        "delay", result.delay().toNanos() / 1e9,
        "retry_after", result.retryAfter().map(pause -> pause.toNanos() / 1e9).orElse(-1.0));
  }

  private static void end(Lease lease, Command c) {
    c.amounts.forEach(lease::record);
    if (c.status != 0) lease.setStatus(c.status);
    if (c.fails) throw new ArithmeticException("the call fails");
  }

  private static Object reserve(Command c) throws InterruptedException {
    try (Lease lease = client.reserve(c.call.request())) {
      decision = lease.decision();
      end(lease, c);
    } catch (RefusedException refusal) {
      decision = refusal.decision();
    } catch (ArithmeticException expected) {
      // The scope has ended all the same.
    }
    return decided(decision);
  }

  private static Decision waitFor(ShouldRateLimitRequest call, double cancelAfter) throws Exception {
    var wait = new FutureTask<>(() -> client.waitFor(call));
    var thread = new Thread(wait);
    thread.start();
    thread.join((long) (cancelAfter * 1000));
    thread.interrupt();
    try {
      return wait.get();
    } catch (ExecutionException error) {
      throw (Exception) error.getCause();
    }
  }

  private static CompletableFuture<?> work(Call call, int left, Collection<Double> times) {
    if (left == 0) return CompletableFuture.completedFuture(null);
    return client
        .waitAsync(call.request())
        .thenRun(() -> times.add(elapsed()))
        .thenCompose(done -> work(call, left - 1, times));
  }

  private static Object run(Command c) throws Exception {
    ShouldRateLimitRequest call = c.call.request();
    start = System.nanoTime();
    switch (c.op) {
      case "connect" -> {
        var policy = OnUnreachable.valueOf(c.policy.replace("fail", "throw").toUpperCase());
        var timeout = Duration.ofNanos((long) (c.timeout * 1e9));
        if (c.ca.isEmpty()) {
          client = new Client(c.target, policy, timeout);
        } else {
          var roots = new ByteArrayInputStream(c.ca.getBytes());
          var credentials = TlsChannelCredentials.newBuilder().trustManager(roots).build();
          client = new Client(c.target, policy, timeout, credentials);
        }
      }
      case "check" -> {
        return decided(checks++ % 2 == 0 ? client.check(call) : client.checkAsync(call).join());
      }
      case "wait" -> {
        return decided(waitFor(call, c.cancelAfter));
      }
      case "batch" -> {
        var decisions = client.batch(c.calls.stream().map(Call::request).toList());
        return Map.of("verdicts", decisions.stream().map(Decision::allowed).toList());
      }
      case "report" -> {
        var request = ReportRequest.newBuilder().setKey(c.call.key).setEndpoint(c.call.endpoint);
        var reply = client.report(request.setAmount(c.amount).setMeter(c.meter).build());
        return Map.of("rule", reply.getRule(), "remaining", reply.getRemaining());
      }
      case "refund" -> {
        var request = RefundRequest.newBuilder().setKey(c.call.key).setEndpoint(c.call.endpoint);
        var reply = client.refund(request.setAmount(c.amount).setMeter(c.meter).build());
        return Map.of("rule", reply.getRule(), "remaining", reply.getRemaining());
      }
      case "refund_last" -> {
        var request = RefundRequest.newBuilder().setKey(c.call.key).setEndpoint(c.call.endpoint);
        var reply = client.refund(request.setAmount(c.amount).build(), decision);
        return Map.of("rule", reply.getRule(), "remaining", reply.getRemaining());
      }
      case "reserve" -> {
        return reserve(c);
      }
      case "record" -> end(leases.peek(), c);
      case "hold" -> leases.push(client.hold(decision));
      case "release" -> leases.pop().close();
      case "lost" -> leases.peek().lost().toCompletableFuture().join();
      case "pool" -> {
        var times = new ConcurrentLinkedQueue<Double>();
        var workers = Stream.generate(() -> work(c.call, c.each, times)).limit(c.workers).toList();
        workers.forEach(CompletableFuture::join);
        return Map.of("times", List.copyOf(times));
      }
      case "bench" -> {
        for (int i = 0; i < c.each; i++) client.check(call);
        return Map.of("per_second", c.each / elapsed());
      }
    }
    return Map.of();
  }

  public static void main(String[] args) throws Exception {
    Gson gson =
        new GsonBuilder().setFieldNamingPolicy(FieldNamingPolicy.LOWER_CASE_WITH_UNDERSCORES).create();
    var in = new BufferedReader(new InputStreamReader(System.in));
    for (String line; (line = in.readLine()) != null; ) {
      Object reply;
      try {
        reply = run(gson.fromJson(line.replace("<bad>", "\\ud800"), Command.class));
      } catch (NeverFitsException error) {
        reply = Map.of("error", 11);
      } catch (InterruptedException error) {
        reply = Map.of("error", 1);
      } catch (RuntimeException error) {
        reply = Map.of("error", Status.fromThrowable(error).getCode().value());
      }
      System.out.println(gson.toJson(reply));
    }
  }
}
