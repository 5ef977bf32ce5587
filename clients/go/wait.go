package penstock

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"sync"
	"time"
)

// docs/clients.md explains these figures.
const (
	stretch      = 1.005
	catchUp      = 0.0025
	firstBackoff = 50 * time.Millisecond
	lastBackoff  = 5 * time.Second
	minSweep     = 64
)

// ErrNeverFits is wrapped by Wait's error if the call costs more than a limit can hold.
var ErrNeverFits = errors.New("penstock: the call can never fit")

// Wait returns when the call may go ahead, pacing its caller at the sustained rate. It outlasts an
// unreachable sidecar, until ctx ends.
func (c *Client) Wait(ctx context.Context, call Call) (Decision, error) {
	pause := firstBackoff
	for {
		decision, err := c.tryTurn(ctx, call)
		if isUnreachable(err) {
			err = sleep(ctx, pause+rand.N(pause/2))
			pause = min(2*pause, lastBackoff)
		} else {
			pause = firstBackoff
		}
		if err == nil && decision.Allowed() {
			lease := c.Hold(decision)
			if err = sleep(ctx, decision.Delay.AsDuration()); err == nil {
				lease.stopRenewing()
				return decision, nil
			}
			lease.Release()
		}
		if err != nil {
			return Decision{}, err
		}
	}
}

// tryTurn asks when the caller's turn comes. It returns a refusal only after waiting it out.
func (c *Client) tryTurn(ctx context.Context, call Call) (Decision, error) {
	peek := call
	peek.Peek = true
	preview, err := c.askIfFits(ctx, peek)
	if err != nil {
		return Decision{}, err
	}
	interval, err := c.pacer.takeTurn(ctx, call, preview)
	for err == nil {
		var decision Decision
		// Abandoning this RPC could leave a lease that nobody releases.
		if decision, err = c.askIfFits(context.WithoutCancel(ctx), call); err != nil || decision.Allowed() {
			return decision, err
		}
		retryAfter := decision.RetryAfter.AsDuration()
		err = sleep(ctx, retryAfter+rand.N(min(retryAfter/10, time.Second)+1))
		if retryAfter >= interval {
			break
		}
	}
	return Decision{}, err
}

func (c *Client) askIfFits(ctx context.Context, call Call) (Decision, error) {
	decision, err := c.ask(ctx, call)
	if err != nil && ended(ctx) != nil {
		return Decision{}, ended(ctx)
	}
	if err == nil && !decision.Allowed() && decision.RetryAfter == nil {
		return Decision{}, fmt.Errorf("%w the rule %q", ErrNeverFits, decision.Rule)
	}
	return decision, err
}

func sleep(ctx context.Context, pause time.Duration) error {
	if pause > 0 {
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
	return ctx.Err()
}

// pacer spaces the calls of each caller, first come first served.
type pacer struct {
	mu      sync.Mutex
	lanes   map[string]*lane
	sweepAt int
}

// lane is the schedule of one caller under one rule.
type lane struct {
	waiters int           // guarded by pacer.mu
	first   chan struct{} // a lock that can be given up on
	due     time.Time     // guarded by first
}

// takeTurn waits until the call is due, and returns the interval that it has used up.
func (p *pacer) takeTurn(ctx context.Context, call Call, preview Decision) (time.Duration, error) {
	period, cost := float64(preview.Period.AsDuration()), 1.0
	if call.Cost != nil {
		cost = float64(*call.Cost)
	}
	interval := time.Duration(stretch * period * cost / float64(max(preview.Limit, 1)))

	l := p.join(fmt.Sprintf("%q", []any{preview.Rule, call.Domain, call.Key, call.IP, call.Attributes}))
	defer p.leave(l)
	select {
	case l.first <- struct{}{}:
		defer func() { <-l.first }()
	case <-ctx.Done():
		return 0, ctx.Err()
	}
	if err := sleep(ctx, time.Until(l.due)); err != nil {
		return 0, err
	}
	if now := time.Now(); now.Sub(l.due) > time.Duration(catchUp*period) {
		l.due = now
	}
	l.due = l.due.Add(interval)
	return interval, nil
}

func (p *pacer) join(name string) *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lanes == nil {
		p.lanes = map[string]*lane{}
	}
	if len(p.lanes) >= p.sweepAt {
		now := time.Now()
		maps.DeleteFunc(p.lanes, func(_ string, l *lane) bool { return l.waiters == 0 && l.due.Before(now) })
		p.sweepAt = 2*len(p.lanes) + minSweep
	}
	l := p.lanes[name]
	if l == nil {
		l = &lane{first: make(chan struct{}, 1)}
		p.lanes[name] = l
	}
	l.waiters++
	return l
}

func (p *pacer) leave(l *lane) {
	p.mu.Lock()
	defer p.mu.Unlock()
	l.waiters--
}
