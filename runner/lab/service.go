//go:build linux

package lab

import (
	"bufio"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"testing"
	"time"

	"millisight/runner/fault/process"
)

const serviceRole = "service"

// ServiceConfig describes a Go service. Its endpoints are those of [Endpoints].
type ServiceConfig struct {
	// Name is the name of the component and of the process.
	Name string
	// Redis is the address, and PostgreSQL the URL, of a store that "/" reads from.
	Redis, PostgreSQL string
}

// Service is a Go server, which speaks HTTP/1.1 and HTTP/2 on its port and socket.
type Service struct {
	*Server
	// TLSPort serves the same over TLS, with a certificate that nobody vouches for.
	TLSPort int
	// GreetingPort speaks first, as SMTP does, and then answers each line with a line.
	GreetingPort int
}

// serviceArgs is what the service's process is told.
type serviceArgs struct {
	ServiceConfig
	Port, TLSPort, GreetingPort int
	Socket                      string
}

// StartService starts a Go service as a process of its own.
func StartService(tb testing.TB, config ServiceConfig) Service {
	tb.Helper()
	s := Service{newServer(tb, config.Name), newPort(), newPort()}
	args, err := json.Marshal(serviceArgs{config, s.Port, s.TLSPort, s.GreetingPort, s.Socket})
	Check(tb, err)
	s.startRole(serviceRole, string(args))
	s.await("answers", func() error { return get(s.URL("/")) })
	return s
}

// startRole starts this program as the server.
func (s *Server) startRole(role string, args ...string) {
	s.tb.Helper()
	program, err := os.Executable()
	Check(s.tb, err)
	s.start(append([]string{program, role}, args...)...)
}

func runService(argv []string) error {
	var args serviceArgs
	if err := json.Unmarshal([]byte(argv[0]), &args); err != nil {
		return err
	}
	handler, handlerErr := Endpoints(args.ServiceConfig)
	certificate, certificateErr := selfSignedCertificate()
	_ = os.Remove(args.Socket) // A killed predecessor leaves it behind.
	if err := errors.Join(handlerErr, certificateErr, process.SetName(args.Name)); err != nil {
		return err
	}
	server := &http.Server{Handler: handler, Protocols: new(http.Protocols)}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(true)
	server.Protocols.SetUnencryptedHTTP2(true)
	secure := &http.Server{Handler: handler, TLSConfig: &tls.Config{Certificates: []tls.Certificate{certificate}}}

	// The main port is last, since its opening says that the service is ready.
	listeners := []struct {
		network, address string
		serve            func(net.Listener) error
	}{
		{"unix", args.Socket, server.Serve},
		{"tcp", ":" + strconv.Itoa(args.GreetingPort), serveGreetings},
		{"tcp", ":" + strconv.Itoa(args.TLSPort), func(l net.Listener) error { return secure.ServeTLS(l, "", "") }},
		{"tcp", ":" + strconv.Itoa(args.Port), server.Serve},
	}
	failed := make(chan error, len(listeners))
	for _, l := range listeners {
		listener, err := net.Listen(l.network, l.address)
		if err != nil {
			return err
		}
		go func() { failed <- l.serve(listener) }()
	}
	return <-failed
}

func serveGreetings(listener net.Listener) error {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return err
		}
		go func() {
			defer conn.Close()
			fmt.Fprint(conn, "220 ready\r\n")
			for lines := bufio.NewScanner(conn); lines.Scan(); {
				fmt.Fprint(conn, "250 ok\r\n")
			}
		}()
	}
}

func selfSignedCertificate() (tls.Certificate, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return tls.Certificate{}, err
	}
	subject := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour)}
	der, err := x509.CreateCertificate(rand.Reader, subject, subject, public, private)
	return tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private}, err
}

// get fetches url on a connection that it then closes, and wants status 200.
func get(url string) error {
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}, Timeout: patience}
	response, err := client.Get(url)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s", url, response.Status)
	}
	return nil
}
