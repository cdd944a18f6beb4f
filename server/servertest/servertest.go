// Package servertest gives a test its own MongoDB server, as
// net/http/httptest gives it an HTTP server.
package servertest

import "github.com/mongosleuth/mongosleuth/server"

// Server is a running replica set, of one member unless it is a [ReplicaSet]. Its methods read and load data in process.
type Server struct {
	*server.Server
	// URI is the connection string for drivers.
	URI      string
	listener *server.Listener
}

// NewServer starts an empty server on a free loopback port, which the caller
// should close. It panics if it cannot listen. For other settings, use
// [server.Server.Listen].
func NewServer() *Server { return start(server.Options{}) }

func start(options server.Options) *Server {
	s := server.New(options)
	listener, err := s.Listen(server.ListenOptions{})
	must(err)
	return &Server{Server: s, URI: listener.URI(), listener: listener}
}

func must(err error) {
	if err != nil {
		panic("servertest: " + err.Error())
	}
}

// Close ends every connection and stops the server.
func (s *Server) Close() { _ = s.listener.Close() }
