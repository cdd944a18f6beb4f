package wire

// The reasons of a [Failed] notice that are known by name. Any other reason is the fixed message of the fatal entry.
const (
	DiskFull       = "its disk is full"
	OutOfMemory    = "it is out of memory"
	OutOfFiles     = "it has too many open files"
	PortInUse      = "its port is in use"
	BadAddress     = "it cannot listen on its address"
	DataInUse      = "another process holds its data directory"
	NoDataPath     = "its data directory does not exist"
	OpenKeyFile    = "the permissions of its key file are too open"
	BadKeyFile     = "it cannot use its key file"
	BadCertificate = "it cannot use its TLS certificate"
	NoAccess       = "it may not read or write one of its files"
	WrongVersion   = "its data files are of another version of MongoDB"
	DamagedData    = "its data files are damaged"
	DiskError      = "its disk reports an I/O error"
	StoragePanic   = "its storage engine, WiredTiger, panics"
	FatalAssertion = "an assertion fails"
	Uncaught       = "an exception is not caught"
	FatalSignal    = "it gets a fatal signal, such as a segmentation fault"
	// Killed and KilledStopping come to light only at the next start, which finds that there was no clean shutdown.
	Killed         = "it was killed, or its machine went down"
	KilledStopping = "it was killed while it shut down"
)
