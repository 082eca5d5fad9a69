package dialect

import (
	"crypto/tls"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"sync"
	"testing"

	"millisight/proto"
)

func likeOf(request string) uint32 {
	var s Sniffer
	s.BeginTurn()
	s.Ask([]byte(request[:min(len(request), 64)]), len(request))
	return s.Like(uint64(len(request)), 42)
}

func TestLike(t *testing.T) {
	for _, test := range []struct {
		a, b  string
		alike bool
	}{
		{"GET /items/17 HTTP/1.1\r\nHost: a\r\n", "GET /items/92 HTTP/1.1\r\nCookie: b\r\n", true},
		{"GET /items/17 HTTP/1.1\r\n", "GET /poll/17 HTTP/1.1\r\n", false},
		{"GET /sleep?ms=1 HTTP/1.1\r\n", "GET /sleep?ms=2000 HTTP/1.1\r\n", false},
		{"*2\r\n$3\r\nGET\r\n$3\r\nfoo\r\n", "*2\r\n$3\r\nGET\r\n$5\r\nother\r\n", true},
		{"\x1e\x00\x00\x00\x03SELECT a FROM t WHERE id = 12", "\x1e\x00\x00\x00\x03SELECT a FROM t WHERE id = 34", true},
		{"\x10\x00\x00\x00\x03SELECT a FROM t", "\x10\x00\x00\x00\x03SELECT SLEEP(1)", false},
		{"\x17\x03\x03\x00\x03abc", "\x17\x03\x03\x00\x03xyz", true},
		{"\x17\x03\x03\x00\x03abc", "\x17\x03\x03\x00\x04abcd", false},
	} {
		if alike := likeOf(test.a) == likeOf(test.b); alike != test.alike {
			t.Errorf("%q and %q: alike is %v", test.a, test.b, alike)
		}
	}
	if likeOf("*3\r\n$5\r\nblpop\r\n$1\r\nq\r\n$1\r\n0\r\n") != proto.LikeBlocking {
		t.Error("BLPOP is not known to block")
	}
}

func TestLikeDoesNotDependOnHowARequestIsRead(t *testing.T) {
	const request = "GET /poll?for=30s HTTP/1.1\r\n\r\n"
	for cut := 1; cut < len(request); cut++ {
		var s Sniffer
		s.BeginTurn()
		s.Ask([]byte(request[:cut]), cut)
		s.Ask([]byte(request[cut:]), len(request)-cut)
		if s.Like(uint64(len(request)), 42) != likeOf(request) || s.Mode != Turns {
			t.Errorf("read as %q and the rest, it has another like, or mode %d", request[:cut], s.Mode)
		}
	}
}

// sniffed follows a client's connection, and counts the exchanges that were not set-up.
type sniffed struct {
	net.Conn
	lock     sync.Mutex
	sniffer  Sniffer
	answered bool
	requests int
}

func (s *sniffed) Write(b []byte) (int, error) {
	s.lock.Lock()
	if !s.sniffer.Aside(len(b), true) {
		if s.answered || s.sniffer.turns == 0 {
			s.endTurn()
			s.sniffer.BeginTurn()
		}
		s.sniffer.Ask(b[:min(len(b), 512)], len(b))
	}
	s.lock.Unlock()
	return s.Conn.Write(b)
}

func (s *sniffed) Read(b []byte) (int, error) {
	n, err := s.Conn.Read(b)
	s.lock.Lock()
	defer s.lock.Unlock()
	s.answered = true
	return n, err
}

func (s *sniffed) endTurn() {
	if s.answered && !s.sniffer.Setup() {
		s.requests++
	}
	s.answered = false
}

func TestRealTLS(t *testing.T) {
	for name, test := range map[string]struct {
		version uint16
		suites  []uint16
		http2   bool
	}{
		"1.3": {version: tls.VersionTLS13}, "1.2": {version: tls.VersionTLS12},
		"1.2 ChaCha20": {version: tls.VersionTLS12, suites: []uint16{tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256}},
		"1.3 HTTP/2":   {version: tls.VersionTLS13, http2: true}, "1.2 HTTP/2": {version: tls.VersionTLS12, http2: true},
	} {
		t.Run(name, func(t *testing.T) {
			server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok") }))
			server.EnableHTTP2 = test.http2
			server.StartTLS()
			defer server.Close()
			client, conn := server.Client(), &sniffed{sniffer: Sniffer{FromStart: true}}
			transport := client.Transport.(*http.Transport)
			transport.TLSClientConfig.MaxVersion, transport.TLSClientConfig.CipherSuites = test.version, test.suites
			transport.Dial = func(network, address string) (_ net.Conn, err error) { //nolint:staticcheck // no context is needed
				conn.Conn, err = net.Dial(network, address)
				return conn, err
			}
			const requests = 5
			for range requests {
				response, err := client.Get(server.URL)
				if err != nil {
					t.Fatal(err)
				}
				_, _ = io.Copy(io.Discard, response.Body)
				response.Body.Close()
			}
			transport.CloseIdleConnections()
			conn.lock.Lock()
			defer conn.lock.Unlock()
			conn.endTurn()
			if multiplexed := conn.sniffer.Mode == Multiplexed; multiplexed != test.http2 || !multiplexed && conn.requests != requests {
				t.Errorf("counted %d requests, in mode %d", conn.requests, conn.sniffer.Mode)
			}
		})
	}
}

func TestRedisCommandLength(t *testing.T) {
	for prefix, want := range map[string]int{
		"*1\r\n$4\r\nPING\r\n*1":                     14,
		"*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1000\r\nsta": 1029,
		"*3\r\n$3\r\nSET\r\n$100\r\na key cut short": 0,
	} {
		if got := redisCommandLength([]byte(prefix)); got != want {
			t.Errorf("%q: got %d, want %d", prefix, got, want)
		}
	}
}

func FuzzSniffer(f *testing.F) {
	for _, seed := range []string{"GET / HTTP/1.1\r\n\r\n", "*1\r\n$4\r\nPING\r\n", "\x16\x03\x01\x00\x01a", "\x00\x00\x00\x04\x00\x00\x00\x00\x00", "\x00\x00\x00\x08\x04\xd2\x16\x2f"} {
		f.Add([]byte(seed), []byte("HTTP/1.1 200"), uint16(0))
	}
	f.Fuzz(func(t *testing.T, ask, reply []byte, unseen uint16) {
		s := Sniffer{FromStart: unseen%2 == 0}
		s.Greeting(reply)
		for range 3 {
			s.BeginTurn()
			s.Ask(ask, len(ask)+int(unseen))
			s.Ask(reply, len(reply))
			s.Reply(reply)
			if s.Like(uint64(unseen), 1) == 0 {
				t.Error("the like that means rare was given out")
			}
			s.Stream()
		}
	})
}
