//go:build integration && linux

package lab_test

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"net/http"
	"time"
)

// dialer opens a connection to one server.
type dialer func(context.Context) (net.Conn, error)

func dialing(network, address string) dialer {
	return func(ctx context.Context) (net.Conn, error) { return new(net.Dialer).DialContext(ctx, network, address) }
}

// overTLS returns a dialer that also shakes hands, in one version of TLS.
func (dial dialer) overTLS(version uint16) dialer {
	return func(ctx context.Context) (net.Conn, error) {
		conn, err := dial(ctx)
		if err != nil {
			return nil, err
		}
		secure := tls.Client(conn, &tls.Config{InsecureSkipVerify: true, MinVersion: version, MaxVersion: version})
		return secure, secure.HandshakeContext(ctx)
	}
}

// ignoringAddress has the signature that client libraries want.
func (dial dialer) ignoringAddress(ctx context.Context, _, _ string) (net.Conn, error) {
	return dial(ctx)
}

// httpClient speaks HTTP/1.1 to one server, and keeps its connections until they are closed.
type httpClient struct{ *http.Client }

// anyHost starts the URLs of an httpClient, whose dialer alone decides where they lead.
const anyHost = "http://localhost"

func newHTTPClient(dial dialer) httpClient {
	return httpClient{&http.Client{Transport: &http.Transport{DialContext: dial.ignoringAddress}}}
}

func (c httpClient) get(ctx context.Context, path string) error {
	return c.send(ctx, http.MethodGet, path, nil, 0)
}

// send makes a request, and reads the whole reply after leaving it unread for pause.
func (c httpClient) send(ctx context.Context, method, path string, body io.Reader, pause time.Duration) error {
	request, err := http.NewRequestWithContext(ctx, method, anyHost+path, body)
	if err != nil {
		return err
	}
	response, err := c.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("%s %s: %s", method, path, response.Status)
	}
	time.Sleep(pause)
	_, err = io.Copy(io.Discard, response.Body)
	return err
}
