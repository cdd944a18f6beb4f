package redact

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"hash"
	"strings"
)

// A domain keeps apart the pseudonyms of things that have the same bytes.
type domain byte

const (
	textDomain domain = iota
	nameDomain
	bytesDomain
	numberDomain
	timeDomain
	addressDomain
	// roundDomain and those after it are the rounds of [key.permute].
	roundDomain
)

// key makes pseudonyms with HMAC-SHA-256.
type key struct {
	mac    hash.Hash
	buffer []byte
}

func newKey() *key { return &key{mac: hmac.New(sha256.New, []byte(rand.Text()))} }

// sum is valid until the key is used again.
func (k *key) sum(d domain, data []byte) []byte {
	k.buffer = append(k.buffer[:0], byte(d))
	k.mac.Reset()
	k.mac.Write(k.buffer)
	k.mac.Write(data)
	k.buffer = k.mac.Sum(k.buffer[:0])
	return k.buffer
}

func (k *key) number(d domain, data []byte) uint64 { return binary.BigEndian.Uint64(k.sum(d, data)) }

// permute is a Feistel network. A hash of 32 bits would make some of 100,000 numbers equal.
func (k *key) permute(n uint32) uint32 {
	const rounds = 6
	left, right := uint16(n>>16), uint16(n)
	for round := range domain(rounds) {
		left, right = right, left^uint16(k.number(roundDomain+round, []byte{byte(right >> 8), byte(right)}))
	}
	return uint32(left)<<16 | uint32(right)
}

// shortestText is a tilde and 60 bits.
const shortestText = 13

var letters = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// text is a pseudonym such as "~k3qf7zt2mw5a", which is as long as the original unless that is shorter.
func (k *key) text(original string) string {
	if original == "" {
		return ""
	}
	size := max(len(original), shortestText)
	digest := "~" + letters.EncodeToString(k.sum(textDomain, []byte(original))[:15])
	return digest[:min(size, len(digest))] + strings.Repeat("~", max(0, size-len(digest)))
}

// word is a pseudonym such as "xBakodimuselati". It is valid as any name in MongoDB, and passes for one that a programmer chose.
func (k *key) word(original string) string {
	const consonants, vowels, syllables = "bdfgklmnprstz", "aeiou", 7
	n, word := k.number(nameDomain, []byte(original)), []byte{'x'}
	for range syllables {
		word = append(word, consonants[n%uint64(len(consonants))], vowels[n/uint64(len(consonants))%uint64(len(vowels))])
		n /= uint64(len(consonants) * len(vowels))
	}
	word[1] -= 'a' - 'A'
	return string(word)
}
