package penstock

import (
	"bufio"
	"io"
	"net"
	"net/http"
)

// statusWriter tells a lease the status of a response. It keeps the optional interfaces that
// streaming and WebSocket handlers assert.
type statusWriter struct {
	http.ResponseWriter
	lease *Lease
	begun bool
}

func (w *statusWriter) note(status int) {
	if !w.begun {
		w.begun = true
		w.lease.SetStatus(status)
	}
}

func (w *statusWriter) WriteHeader(status int) {
	w.ResponseWriter.WriteHeader(status)
	// After any other 1xx, the real status is still to come.
	if status >= http.StatusOK || status == http.StatusSwitchingProtocols {
		w.note(status)
	}
}

func (w *statusWriter) Write(data []byte) (int, error) {
	w.note(http.StatusOK)
	return w.ResponseWriter.Write(data)
}

func (w *statusWriter) ReadFrom(source io.Reader) (int64, error) {
	size, err := io.Copy(w.ResponseWriter, source)
	if size > 0 {
		w.note(http.StatusOK)
	}
	return size, err
}

func (w *statusWriter) Flush() { _ = w.FlushError() }

func (w *statusWriter) FlushError() error {
	w.note(http.StatusOK)
	return http.NewResponseController(w.ResponseWriter).Flush()
}

func (w *statusWriter) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	conn, buffer, err := http.NewResponseController(w.ResponseWriter).Hijack()
	// What the handler writes to the connection cannot be seen.
	w.begun = w.begun || err == nil
	return conn, buffer, err
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
