package service

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sys/unix"
)

var loopback = [4]byte{127, 0, 0, 1}

// conn is a blocking TCP connection that knows when each message arrived.
// Package net offers neither that, nor a choice of backlog, nor a thread per request.
type conn struct {
	fd     int
	reader *bufio.Reader

	// These describe the current message. The kernel stamps arrived, so it is
	// right even if the process was stopped then.
	arrived  time.Time
	unread   time.Duration
	received uint64
}

func newConn(fd int) *conn {
	c := &conn{fd: fd}
	c.reader = bufio.NewReaderSize(c, 512)
	return c
}

// newSocket returns a socket that stamps what it receives, as do those that it accepts.
func newSocket() (int, error) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, fmt.Errorf("make a socket: %w", err)
	}
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1); err != nil {
		return 0, errors.Join(fmt.Errorf("ask for receive timestamps: %w", err), unix.Close(fd))
	}
	return fd, nil
}

// listen listens on a free loopback port.
func listen(backlog int) (fd, port int, err error) {
	if fd, err = newSocket(); err != nil {
		return 0, 0, err
	}
	var address unix.Sockaddr
	if err = unix.Bind(fd, &unix.SockaddrInet4{Addr: loopback}); err == nil {
		err = unix.Listen(fd, backlog)
	}
	if err == nil {
		address, err = unix.Getsockname(fd)
	}
	if err != nil {
		return 0, 0, errors.Join(fmt.Errorf("listen on loopback: %w", err), unix.Close(fd))
	}
	return fd, address.(*unix.SockaddrInet4).Port, nil
}

func accept(listener int) (*conn, error) {
	for {
		fd, _, err := unix.Accept4(listener, unix.SOCK_CLOEXEC)
		if err == nil {
			return newConn(fd), nil
		}
		if !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ECONNABORTED) {
			return nil, fmt.Errorf("accept: %w", err)
		}
	}
}

func dial(port int) (*conn, error) {
	fd, err := newSocket()
	if err != nil {
		return nil, err
	}
	if err := unix.Connect(fd, &unix.SockaddrInet4{Addr: loopback, Port: port}); err != nil {
		return nil, errors.Join(fmt.Errorf("connect to port %d: %w", port, err), unix.Close(fd))
	}
	return newConn(fd), nil
}

// nextMessage returns the reader for a message that has not begun to be read.
func (c *conn) nextMessage() *bufio.Reader {
	c.received = 0
	return c.reader
}

// Read is for c.reader. The Go runtime has the kernel restart an interrupted call.
func (c *conn) Read(p []byte) (int, error) {
	var control [64]byte
	n, controlBytes, _, _, err := unix.Recvmsg(c.fd, p, control[:], 0)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	if c.received == 0 {
		now := time.Now()
		c.arrived = receiveTime(control[:controlBytes], now)
		c.unread = now.Sub(c.arrived)
	}
	c.received += uint64(n)
	return n, nil
}

// receiveTime returns the timestamp in a control message, or now if there is none.
func receiveTime(control []byte, now time.Time) time.Time {
	messages, _ := unix.ParseSocketControlMessage(control)
	for _, m := range messages {
		var stamp unix.Timespec
		if _, err := binary.Decode(m.Data, binary.NativeEndian, &stamp); err == nil && m.Header.Type == unix.SCM_TIMESTAMPNS {
			return time.Unix(stamp.Unix())
		}
	}
	return now
}

// write sends a message small enough that a blocking socket takes it whole.
func (c *conn) write(p []byte) error {
	return unix.Send(c.fd, p, unix.MSG_NOSIGNAL)
}

// retransmits counts the segments sent again. On a new connection, they were SYNs.
func (c *conn) retransmits() uint32 {
	info, err := unix.GetsockoptTCPInfo(c.fd, unix.IPPROTO_TCP, unix.TCP_INFO)
	if err != nil {
		return 0
	}
	return info.Total_retrans
}

func (c *conn) close() { _ = unix.Close(c.fd) }
