package penstock

import (
	"context"
	"time"

	pb "penstock/gen/penstockv1"
)

const renewalsPerTerm = 3

// Lease renews a decision's concurrency slots until it is released.
type Lease struct {
	client       *Client
	id           string
	lost         chan struct{}
	stopRenewing context.CancelFunc
}

// Hold starts renewing the decision's slots, if it has any: defer client.Hold(decision).Release().
func (c *Client) Hold(decision Decision) *Lease {
	lease := &Lease{client: c, id: decision.GetLeaseId(), stopRenewing: func() {}}
	if lease.id != "" {
		ctx, cancel := context.WithCancel(context.Background())
		lease.lost, lease.stopRenewing = make(chan struct{}), cancel
		go lease.renew(ctx, decision.LeaseTtl.AsDuration())
	}
	return lease
}

// Lost is closed if a renewal finds that the slots have expired.
func (l *Lease) Lost() <-chan struct{} { return l.lost }

// Release frees the slots. Calling it again does no harm.
func (l *Lease) Release() {
	l.stopRenewing()
	if l.id != "" {
		// A slot that cannot be released expires.
		_, _ = invoke(context.Background(), l.client, l.client.stub.Release, &pb.ReleaseRequest{LeaseId: l.id})
	}
}

func (l *Lease) renew(ctx context.Context, term time.Duration) {
	for sleep(ctx, term/renewalsPerTerm) == nil {
		reply, err := invoke(ctx, l.client, l.client.stub.Renew, &pb.RenewRequest{LeaseId: l.id})
		if err != nil || ctx.Err() != nil {
			continue
		}
		if !reply.Renewed {
			close(l.lost)
			return
		}
		term = reply.LeaseTtl.AsDuration()
	}
}
