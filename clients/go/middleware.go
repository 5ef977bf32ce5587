package penstock

import (
	"cmp"
	"context"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"strings"
)

// Middleware checks each request, and answers the refused ones itself. It settles each lease with
// the response's status.
type Middleware struct {
	Client *Client
	// Domain is optional where the sidecar has only one.
	Domain string
	// KeyHeader carries the key. The default is Authorization, less any "Bearer".
	KeyHeader string
	// Describe, if set, may change the call, or return false to exempt the request.
	Describe func(*http.Request, *Call) bool
	// OnError answers a request whose check failed. The default logs the error and answers 500.
	OnError func(http.ResponseWriter, *http.Request, error)
}

// Wrap returns next behind the limits.
func (m Middleware) Wrap(next http.Handler) http.Handler {
	if m.OnError == nil {
		m.OnError = func(w http.ResponseWriter, r *http.Request, err error) {
			slog.ErrorContext(r.Context(), "rate-limit check failed", "error", err)
			http.Error(w, http.StatusText(http.StatusInternalServerError), http.StatusInternalServerError)
		}
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		call := Call{Domain: m.Domain, Key: m.key(r), IP: address(r), Endpoint: endpoint(r)}
		if m.Describe != nil && !m.Describe(r, &call) {
			next.ServeHTTP(w, r)
			return
		}
		// If the end client's hanging up ended this RPC, its lease would never be released.
		decision, err := m.Client.Check(context.WithoutCancel(r.Context()), call)
		if err != nil {
			m.OnError(w, r, err)
			return
		}
		for name, value := range decision.Headers {
			w.Header().Set(name, value)
		}
		if !decision.Allowed() {
			refuse(w, decision)
			return
		}
		lease := m.Client.HoldCall(decision, call)
		defer lease.Release()
		if delay := decision.Delay.AsDuration(); delay > 0 && sleep(r.Context(), delay) != nil {
			w.WriteHeader(http.StatusServiceUnavailable)
			return
		}
		r = r.WithContext(context.WithValue(r.Context(), leaseKey{}, lease))
		if !decision.WantsStatus {
			next.ServeHTTP(w, r)
			return
		}
		watched := &statusWriter{ResponseWriter: w, lease: lease}
		next.ServeHTTP(watched, r)
		// Silence means 200, unless the handler gave up on a client that had gone.
		if r.Context().Err() == nil {
			watched.note(http.StatusOK)
		}
	})
}

type leaseKey struct{}

// LeaseFrom returns the lease of the request that has ctx, for its handler to record amounts on.
// An exempt request's does nothing.
func LeaseFrom(ctx context.Context) *Lease {
	if lease, ok := ctx.Value(leaseKey{}).(*Lease); ok {
		return lease
	}
	return &Lease{stopRenewing: func() {}}
}

func refuse(w http.ResponseWriter, decision Decision) {
	w.Header().Set("Content-Type", "application/json")
	if decision.Unreachable {
		w.WriteHeader(http.StatusServiceUnavailable)
	} else {
		w.WriteHeader(http.StatusTooManyRequests)
	}
	_, _ = io.WriteString(w, decision.Body)
}

func (m Middleware) key(r *http.Request) string {
	name := cmp.Or(m.KeyHeader, "Authorization")
	value := r.Header.Get(name)
	if space := strings.IndexAny(value, " \t"); space >= 0 &&
		strings.EqualFold(name, "Authorization") && strings.EqualFold(value[:space], "Bearer") {
		return strings.TrimLeft(value[space:], " \t")
	}
	return value
}

// address is the peer's IP address, or nothing if it has none, as on a Unix socket.
func address(r *http.Request) string {
	if peer, err := netip.ParseAddrPort(r.RemoteAddr); err == nil {
		return peer.Addr().WithZone("").String()
	}
	// Middleware for trusted proxies, such as chi's RealIP, leaves a bare address.
	if peer, err := netip.ParseAddr(r.RemoteAddr); err == nil {
		return peer.WithZone("").String()
	}
	return ""
}

func endpoint(r *http.Request) string {
	target := r.Method + " /" + strings.TrimPrefix(r.URL.EscapedPath(), "/")
	if r.URL.RawQuery != "" {
		// To net/http, a "#" does not end the query.
		target += "?" + strings.ReplaceAll(r.URL.RawQuery, "#", "%23")
	}
	return target
}
