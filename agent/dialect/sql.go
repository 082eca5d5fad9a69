package dialect

import "encoding/binary"

// A MySQL packet starts with three bytes of length and a number that counts from 0 within each command.
const mysqlHeader = 4

// isMySQLGreeting accepts a bare header too, since some clients read that on its own.
func isMySQLGreeting(b []byte) bool {
	const protocolVersion, shortest = 10, 40
	return len(b) >= mysqlHeader && b[0] >= shortest && b[1] == 0 && b[2] == 0 && b[3] == 0 &&
		(len(b) == mysqlHeader || b[mysqlHeader] == protocolVersion)
}

func isMySQLLogin(b []byte) bool { return len(b) >= mysqlHeader && b[3] != 0 }

func isMySQLCommand(b []byte, size int) bool {
	if len(b) < mysqlHeader || b[3] != 0 {
		return false
	}
	length := int(binary.LittleEndian.Uint32(b))
	return length > 0 && (size == mysqlHeader+length || size == mysqlHeader && b[2] == 0)
}

// isPostgresStartup reports whether b starts a startup message, or asks for TLS or GSSAPI first.
func isPostgresStartup(b []byte) bool {
	const version3, special = 3, 1234
	if len(b) < 8 || b[0] != 0 || b[1] != 0 {
		return false
	}
	major, minor := binary.BigEndian.Uint16(b[4:]), binary.BigEndian.Uint16(b[6:])
	return major == special || major == version3 && minor <= 2 && len(b) > 8 && isLetter(b[8])
}

func isPostgresLogin(b []byte) bool { return isPostgresStartup(b) || len(b) > 0 && b[0] == 'p' }
