package dialect

import (
	"bytes"
	"encoding/binary"
)

// isHTTPRequest reports whether b starts like "GET /" or "POST http://".
func isHTTPRequest(b []byte) bool {
	method := 0
	for method < len(b) && b[method]-'A' < 26 {
		method++
	}
	target := b[method:]
	return method >= 3 && (bytes.HasPrefix(target, []byte(" /")) || bytes.HasPrefix(target, []byte(" http")))
}

func holdsSecondHTTPRequest(b []byte) bool {
	_, rest, _ := bytes.Cut(b, []byte("\r\n\r\n"))
	return isHTTPRequest(rest)
}

// httpStatus returns the status of a reply that starts like "HTTP/1.1 200", or 0.
func httpStatus(b []byte) int {
	if len(b) < 12 || string(b[:7]) != "HTTP/1." {
		return 0
	}
	return int(b[9]-'0')*100 + int(b[10]-'0')*10 + int(b[11]-'0')
}

func isEventStream(reply []byte) bool {
	header, _, _ := bytes.Cut(reply, []byte("\r\n\r\n"))
	return bytes.Contains(header, []byte("text/event-stream"))
}

// isWebSocketFrame reports whether b starts a client's whole text, binary, ping or pong frame.
func isWebSocketFrame(b []byte) bool {
	const compressed, masked = 0x40, 0x80
	if len(b) < 2 || b[1]&masked == 0 {
		return false
	}
	opcode := b[0] &^ compressed
	return opcode == 0x81 || opcode == 0x82 || opcode == 0x89 || opcode == 0x8a
}

// isHTTP2 reports whether a client's message of size bytes, of which b is the
// start, is the HTTP/2 preface or a run of whole frames.
func isHTTP2(b []byte, size int) bool {
	const frameHeader, lastFrameType = 9, 9
	if bytes.HasPrefix(b, []byte("PRI * HTTP/2")) {
		return true
	}
	at := 0
	for at+frameHeader <= len(b) {
		length, frameType, stream := int(binary.BigEndian.Uint32(b[at:])>>8), b[at+3], binary.BigEndian.Uint32(b[at+5:])
		if frameType > lastFrameType || stream >= 1<<31 || stream != 0 && stream%2 == 0 || length == 0 && stream == 0 && frameType != 4 {
			return false
		}
		at += frameHeader + length
	}
	return at == size
}
