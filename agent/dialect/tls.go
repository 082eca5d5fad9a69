package dialect

import "encoding/binary"

const (
	tlsHeader           = 5
	tlsChangeCipherSpec = 20
	tlsHandshake        = 22
	tlsApplicationData  = 23

	// What a TLS 1.3 record adds to its plain text, header included.
	tls13Overhead = 22

	// An HTTP/2 client acknowledges the server's settings within its first few records.
	http2OpeningRecords = 4
	http2SettingsAck    = 9
)

// tlsReader follows the record headers of a client's side of a TLS connection.
type tlsReader struct {
	active bool
	// direct connections began with TLS, as HTTPS does and databases do not.
	direct       bool
	cipherSpec   bool
	established  bool
	overhead     int
	dataRecords  int
	left         int // of the present record
	inData       bool
	lostBoundary bool
}

func (t *tlsReader) detect(b []byte, first bool) {
	if len(b) < tlsHeader || b[1] != 3 || b[2] == 0 || b[2] > 3 {
		return
	}
	switch b[0] {
	case tlsHandshake:
		t.active, t.direct = true, first
	case tlsApplicationData:
		t.active, t.established, t.overhead = true, true, tls13Overhead
	}
}

// resync starts again at a record boundary, which a new exchange begins with.
func (t *tlsReader) resync() {
	if t.lostBoundary {
		t.lostBoundary, t.left = false, 0
		t.established = true
	}
}

// read walks size bytes, of which b is the start, and says whether they held
// application data and whether that was HTTP/2.
func (t *tlsReader) read(b []byte, size int) (data, http2 bool) {
	for at := 0; at < size; {
		if t.left == 0 {
			if t.lostBoundary || at+tlsHeader > len(b) {
				t.lostBoundary = true
				return data || t.established, http2
			}
			t.left = tlsHeader + int(binary.BigEndian.Uint16(b[at+3:]))
			t.inData = t.record(b[at], t.left)
			http2 = http2 || t.inData && t.mayBeHTTP2() && t.left == t.overhead+http2SettingsAck
		}
		taken := min(t.left, size-at)
		at, t.left, data = at+taken, t.left-taken, data || t.inData
	}
	return data, http2
}

// record notes a record of size bytes and reports whether it is application data.
func (t *tlsReader) record(recordType byte, size int) bool {
	const longestFinished = 100
	switch {
	case recordType == tlsChangeCipherSpec:
		t.cipherSpec = true
	case recordType == tlsHandshake && t.cipherSpec && size <= longestFinished:
		const finished12 = 16
		t.established, t.overhead = true, size-finished12
	case recordType == tlsApplicationData && !t.established:
		// TLS 1.3 disguises the rest of its handshake, which ends with a SHA-256 or SHA-384 digest.
		t.overhead = tls13Overhead
		t.established = size == tls13Overhead+4+32 || size == tls13Overhead+4+48
	case recordType == tlsApplicationData && !t.isAlert(size):
		t.dataRecords++
		return true
	}
	return false
}

func (t *tlsReader) isAlert(size int) bool {
	const alert = 2
	return t.established && size == t.overhead+alert
}

func (t *tlsReader) mayBeHTTP2() bool { return t.direct && t.dataRecords <= http2OpeningRecords }
