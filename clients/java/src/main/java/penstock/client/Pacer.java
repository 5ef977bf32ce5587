package penstock.client;

import java.util.HashMap;
import java.util.LinkedHashSet;
import java.util.Map;
import java.util.Set;

/** Spaces the calls in each lane, first come first served. Used on the timer thread only. */
final class Pacer {
  private static final int MIN_SWEEP = 64;

  /** The schedule of one caller under one rule. Each waiter is a task, run when it is first. */
  static final class Lane {
    private final Set<Runnable> queue = new LinkedHashSet<>();
    private long dueNanos = System.nanoTime();
    private boolean started;

    void join(Runnable waiter) {
      queue.add(waiter);
      if (queue.size() == 1) {
        waiter.run();
      }
    }

    void leave(Runnable waiter) {
      boolean wasFirst = queue.iterator().next() == waiter;
      queue.remove(waiter);
      if (wasFirst && !queue.isEmpty()) {
        queue.iterator().next().run();
      }
    }

    long pauseNanos() {
      return dueNanos - System.nanoTime();
    }

    /** A turn taken up to {@code catchUpNanos} late does not put off the next. */
    void take(long intervalNanos, long catchUpNanos) {
      if (!started || -pauseNanos() > catchUpNanos) {
        dueNanos = System.nanoTime();
      }
      started = true;
      dueNanos += intervalNanos;
    }
  }

  private final Map<Object, Lane> lanes = new HashMap<>();
  private int sweepAt = MIN_SWEEP;

  Lane lane(Object name) {
    if (lanes.size() >= sweepAt) {
      lanes.values().removeIf(lane -> lane.queue.isEmpty() && lane.pauseNanos() < 0);
      sweepAt = 2 * lanes.size() + MIN_SWEEP;
    }
    return lanes.computeIfAbsent(name, absent -> new Lane());
  }
}
