// Package dialect reads the first bytes of a connection's messages, to correct
// what taking turns alone would conclude: that a handshake is a request, or
// that a pipeline is one. A protocol that it does not know needs no correction.
//
// It keeps nothing of the bytes beyond the exchange in progress.
package dialect

// Mode says how a connection's replies relate to its requests.
type Mode uint8

const (
	// Turns is one reply for each request, in turn.
	Turns Mode = iota
	// Multiplexed has several requests outstanding, by streams or by pipelining.
	Multiplexed
	// Duplex has messages both ways that need no reply, as on a WebSocket.
	Duplex
)

type protocol uint8

const (
	unknown protocol = iota
	http1
	redis
	mysql
	postgres
)

// Protocols introduce themselves within this many reads or sends.
const openingAsks = 8

// Sniffer follows one connection. The zero value suits one that was already open.
type Sniffer struct {
	// FromStart is set if the connection's first bytes will be seen.
	FromStart bool
	Mode      Mode
	protocol  protocol
	asks      int
	turns     int
	batches   int
	tls       tlsReader
	turn      turn
}

// turn is what has been seen of the exchange in progress.
type turn struct {
	head     [64]byte
	headSize int
	asks     int
	replied  bool
	payload  bool
	batch    bool
	interim  bool
	stream   bool
}

// BeginTurn starts the next exchange.
func (s *Sniffer) BeginTurn() {
	s.turn = turn{}
	s.turns++
	s.tls.resync()
}

// Ask takes the first bytes of a read by the server, or a send by the client, that moved size bytes.
func (s *Sniffer) Ask(prefix []byte, size int) {
	first := s.turn.asks == 0
	s.turn.asks++
	s.asks++
	if !s.tls.active && s.asks <= openingAsks {
		s.tls.detect(prefix, s.FromStart && s.asks == 1)
	}
	if s.tls.active {
		payload, http2 := s.tls.read(prefix, size)
		s.turn.payload = s.turn.payload || payload
		if http2 {
			s.Mode = Multiplexed
		}
		return
	}
	// A server may read a header, or a single byte, on its own; the words come with the next read.
	const shortestHead = 8
	earlier := s.turn.headSize
	s.turn.headSize += copy(s.turn.head[earlier:], prefix)
	switch {
	case first:
		s.firstAsk(prefix, size)
	case earlier > 0 && earlier < shortestHead:
		s.firstAsk(s.head(), earlier+size)
	case s.protocol == http1 && isHTTPRequest(prefix) || s.protocol == redis && isRedisCommand(prefix):
		s.Mode = Multiplexed
	}
}

func (s *Sniffer) firstAsk(prefix []byte, size int) {
	s.turn.payload = true
	opening := s.asks <= openingAsks
	switch {
	case isHTTPRequest(prefix):
		s.protocol = http1
		if opening && holdsSecondHTTPRequest(prefix) {
			s.Mode = Multiplexed
		}
	case isRedisCommand(prefix):
		s.protocol = redis
		if length := redisCommandLength(prefix); length > 0 && length < size {
			s.noteBatch()
		}
	case (s.protocol == http1 || s.asks == 1 && !s.FromStart) && isWebSocketFrame(prefix):
		s.Mode = Duplex
	case s.protocol == mysql:
		s.turn.payload = !isMySQLLogin(prefix)
	case s.protocol == postgres:
		s.turn.payload = !opening || !isPostgresLogin(prefix)
	case s.asks == 1:
		s.identify(prefix, size)
	}
}

func (s *Sniffer) identify(prefix []byte, size int) {
	switch {
	case isHTTP2(prefix, size):
		s.Mode = Multiplexed
	case isPostgresStartup(prefix):
		s.protocol, s.turn.payload = postgres, false
	case !s.FromStart && isMySQLCommand(prefix, size):
		s.protocol = mysql
	}
}

// noteBatch marks an exchange that holds several commands. Clients batch their
// greeting or a transaction, so only a habit of it makes the connection a pipeline.
func (s *Sniffer) noteBatch() {
	s.turn.batch = true
	if s.batches++; s.batches >= 4 && 2*s.batches > s.turns {
		s.Mode = Multiplexed
	}
}

// Greeting takes the first bytes of what a server says before it is asked.
func (s *Sniffer) Greeting(prefix []byte) {
	if s.asks == 0 && isMySQLGreeting(prefix) {
		s.protocol = mysql
	}
}

// Reply takes the first bytes of a piece of the reply.
func (s *Sniffer) Reply(prefix []byte) {
	if s.protocol != http1 {
		return
	}
	status := httpStatus(prefix)
	s.turn.interim = status == 100
	switch {
	case status == 101:
		s.turn.stream, s.Mode = true, Duplex
	case status >= 200 && s.turn.replied:
		s.Mode = Multiplexed
	case status >= 200:
		s.turn.replied, s.turn.stream = true, isEventStream(prefix)
	}
}

// Setup reports whether the exchange was only a handshake or a login.
func (s *Sniffer) Setup() bool { return s.turn.asks > 0 && !s.turn.payload }

// SetupDone reports whether the exchange so far is the end of a TLS handshake, which may get no reply.
func (s *Sniffer) SetupDone() bool { return s.Setup() && s.tls.established && s.tls.left == 0 }

// Batch reports whether the exchange held several requests.
func (s *Sniffer) Batch() bool { return s.turn.batch }

// Interim reports whether the reply so far only asks for the rest of the request.
func (s *Sniffer) Interim() bool { return s.turn.interim }

// Stream reports whether the reply opened a stream with no end.
func (s *Sniffer) Stream() bool {
	return s.turn.stream || s.protocol == redis && redisSubscribes(s.head())
}

// Opaque reports whether only timing could show that the connection is multiplexed.
func (s *Sniffer) Opaque() bool { return s.protocol == unknown }

// Unsettled reports whether the exchanges so far may yet turn out to be HTTP/2 inside TLS.
func (s *Sniffer) Unsettled() bool { return s.tls.mayBeHTTP2() }

// Aside reports whether a message of this size, from the asking side or not,
// neither is nor has a reply: a TLS alert, or MySQL closing a statement.
func (s *Sniffer) Aside(size int, asking bool) bool {
	const mysqlCloseStatement = 9
	if s.tls.active && s.tls.isAlert(size) {
		return true
	}
	return asking && s.protocol == mysql && size == mysqlCloseStatement+s.tls.overhead
}

func (s *Sniffer) head() []byte { return s.turn.head[:s.turn.headSize] }
