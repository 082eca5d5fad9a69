package dialect

import (
	"bytes"
	"math/bits"

	"millisight/proto"
)

// Words past these mostly name the object asked for, not the kind of request.
const likeWords = 6

// Like returns a number that is equal for exchanges that ask the same kind of
// thing: the same route, statement or command. Where no words can be seen, as
// inside TLS, it goes by size. A secret salt keeps it from revealing the words.
func (s *Sniffer) Like(requestBytes, salt uint64) uint32 {
	head := s.head()
	switch s.protocol {
	case http1:
		if end := bytes.Index(head, []byte(" HTTP/")); end > 0 {
			head = head[:end]
		}
	case redis:
		if redisBlocks(head) {
			return proto.LikeBlocking
		}
		head = redisVerb(head)
	}
	hash, words := hashWords(head, salt)
	if words == 0 {
		const exactUpTo = 512
		if requestBytes > exactUpTo {
			requestBytes = exactUpTo + uint64(bits.Len64(requestBytes))
		}
		hash = mix(salt, requestBytes)
	}
	return max(uint32(hash>>32), proto.LikeBlocking+1)
}

// hashWords hashes the first words of text. One with a digit in it is taken
// for an id or an amount, and only its length counts.
func hashWords(text []byte, hash uint64) (_ uint64, words int) {
	for i := 0; i < len(text) && words < likeWords; i++ {
		start, word, digits := i, uint64(0), false
		for ; i < len(text) && (isDigit(text[i]) || isLetter(text[i])); i++ {
			word = word*31 + uint64(text[i])
			digits = digits || isDigit(text[i])
		}
		switch length := i - start; {
		case digits && words > 0:
			hash = mix(hash, uint64(length))
		case !digits && (length >= 3 || length > 0 && words > 0): // a shorter first word is likely binary
			hash = mix(hash, word)
			words++
		}
	}
	return hash, words
}

func mix(hash, value uint64) uint64 {
	high, low := bits.Mul64(hash^value, 0x9e3779b97f4a7c15)
	return (high ^ low) * 0x9e3779b97f4a7c15
}

func isDigit(b byte) bool  { return b-'0' < 10 }
func isLetter(b byte) bool { return b|0x20-'a' < 26 }
