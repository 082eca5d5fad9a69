//go:build linux

package lab

import (
	"syscall"
	"testing"
)

// NginxConfig says what nginx does with a request.
type NginxConfig struct {
	// Upstream is the server to pass it to. With none, nginx answers by itself.
	Upstream *Server
	// KeepAlive makes nginx keep its connections to Upstream.
	KeepAlive bool
	// Unix makes it reach Upstream by its Unix socket.
	Unix bool
	// Backlog, if set, is the length of its accept queues.
	Backlog int
}

// StartNginx starts nginx with one worker.
func StartNginx(tb testing.TB, config NginxConfig) *Server {
	tb.Helper()
	nginx := Need(tb, "nginx-light", "/usr/sbin/nginx")
	s := newServer(tb, "nginx")
	s.quit = syscall.SIGTERM
	path := s.render("nginx.conf", struct {
		*Server
		NginxConfig
	}{s, config})
	s.start(nginx, "-p", s.dir, "-c", path)
	s.await("answers", func() error { return get(s.URL("/")) })
	return s
}
