package dialect

import "bytes"

// isRedisCommand reports whether b starts like "*3\r\n$".
func isRedisCommand(b []byte) bool {
	count, rest := redisNumber(b, '*')
	return count > 0 && len(rest) > 0 && rest[0] == '$'
}

// redisNumber reads a line such as "$5\r\n". It returns -1 if b does not start with one.
func redisNumber(b []byte, marker byte) (n int, rest []byte) {
	const mostDigits = 9
	if len(b) == 0 || b[0] != marker {
		return -1, nil
	}
	end := 1
	for ; end < len(b) && end <= mostDigits && isDigit(b[end]); end++ {
		n = n*10 + int(b[end]-'0')
	}
	if end == 1 || !bytes.HasPrefix(b[end:], []byte("\r\n")) {
		return -1, nil
	}
	return n, b[end+2:]
}

// redisCommandLength returns the length of the command that b starts, or 0 if b is too short to tell.
func redisCommandLength(b []byte) int {
	arguments, rest := redisNumber(b, '*')
	length := len(b) - len(rest)
	for range arguments {
		if length > len(b) {
			return 0
		}
		size, value := redisNumber(b[length:], '$')
		if size < 0 {
			return 0
		}
		length = len(b) - len(value) + size + 2
	}
	return length
}

func redisVerb(b []byte) []byte {
	_, rest := redisNumber(b, '*')
	size, verb := redisNumber(rest, '$')
	return verb[:max(0, min(size, len(verb)))]
}

var (
	redisBlockingVerbs = bytes.Fields([]byte("BLPOP BRPOP BRPOPLPUSH BLMOVE BLMPOP BZPOPMIN BZPOPMAX BZMPOP XREAD XREADGROUP WAIT WAITAOF"))
	redisStreamVerbs   = bytes.Fields([]byte("SUBSCRIBE PSUBSCRIBE SSUBSCRIBE MONITOR PSYNC"))
)

func redisBlocks(command []byte) bool     { return hasVerb(command, redisBlockingVerbs) }
func redisSubscribes(command []byte) bool { return hasVerb(command, redisStreamVerbs) }

func hasVerb(command []byte, verbs [][]byte) bool {
	verb := redisVerb(command)
	for _, candidate := range verbs {
		if len(verb) == len(candidate) && bytes.EqualFold(verb, candidate) {
			return true
		}
	}
	return false
}
