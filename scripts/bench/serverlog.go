//go:build linux

package main

import (
	"io"
	"regexp"
	"strconv"
	"strings"
	"time"
)

const logTime = "2006-01-02T15:04:05.000-07:00"

var (
	// ofClient matches the entries of a connection, as against those of the server's start, its end and its background jobs.
	ofClient     = regexp.MustCompile(`"ctx":"conn\d|"msg":"Connection accepted"`)
	entryTime    = regexp.MustCompile(`^\{"t":\{"\$date":"([^"]+)"`)
	connectionID = regexp.MustCompile(`("conn|"connectionId":)(\d+)`)
)

// repeatLog writes the connections, logins and slow queries of a server's log over and over, until it has written size bytes.
// Each round has later times and connections of its own.
func repeatLog(path string, size int, out io.Writer) {
	content, release := unpack(path)
	defer release()
	var entries []string
	for line := range strings.Lines(string(must(io.ReadAll(content)))) {
		if ofClient.MatchString(line) {
			entries = append(entries, line)
		}
	}
	period := timeOf(entries[len(entries)-1]).Sub(timeOf(entries[0])) + time.Second
	for round := 0; size > 0; round++ {
		for _, entry := range entries {
			size -= must(io.WriteString(out, shiftEntry(entry, time.Duration(round)*period, round*len(entries))))
		}
	}
}

func timeOf(entry string) time.Time {
	return must(time.Parse(logTime, entryTime.FindStringSubmatch(entry)[1]))
}

func shiftEntry(entry string, later time.Duration, connections int) string {
	at := timeOf(entry)
	entry = strings.Replace(entry, at.Format(logTime), at.Add(later).Format(logTime), 1)
	return connectionID.ReplaceAllStringFunc(entry, func(match string) string {
		parts := connectionID.FindStringSubmatch(match)
		return parts[1] + strconv.Itoa(must(strconv.Atoi(parts[2]))+connections)
	})
}
