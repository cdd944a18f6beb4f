package serverfailure

import "github.com/mongosleuth/mongosleuth/decode/wire"

const report = "Keep the backtrace that follows in the log, upgrade to the latest patch release, and report it to MongoDB if it recurs."

// known has the cause and the advice for each reason that a log names.
var known = map[string]struct{ cause, advice string }{
	wire.DiskFull:       {"disk-full", "Free or add space on the volumes of the data and the log. Delete nothing in the data directory."},
	wire.OutOfMemory:    {"out-of-memory", "Give the server more memory, or lower storage.wiredTiger.engineConfig.cacheSizeGB."},
	wire.OutOfFiles:     {"open-files", "Raise the server's limit of open files (LimitNOFILE, or ulimit -n) to 64000."},
	wire.PortInUse:      {"port-in-use", "Find what listens on the port with ss -ltnp. Stop that, or change net.port."},
	wire.BadAddress:     {"bind-address", "Set net.bindIp to addresses that the machine has."},
	wire.DataInUse:      {"data-in-use", "Stop the other mongod, or give this one its own storage.dbPath. Do not delete mongod.lock."},
	wire.NoDataPath:     {"no-data-directory", "Check storage.dbPath, and that its volume is mounted."},
	wire.OpenKeyFile:    {"key-file-permissions", "Run chmod 400 on the key file, and make the server's user its owner."},
	wire.BadKeyFile:     {"key-file", "Check that security.keyFile exists, belongs to the server's user, and holds 6 to 1024 base64 characters."},
	wire.BadCertificate: {"certificate", "Check that net.tls.certificateKeyFile and CAFile can be read, and hold a current certificate with its key."},
	wire.NoAccess:       {"permissions", "Make the server's user the owner of the file that the error names, and check that its volume is writable."},
	wire.WrongVersion:   {"version", "Start the version that last ran on these files. Then change one major version at a time, with setFeatureCompatibilityVersion."},
	wire.DamagedData:    {"damaged-data", "Copy the data directory aside. Then sync the member anew from its set, or restore a backup. --repair discards what it cannot read."},
	wire.DiskError:      {"disk-error", "Check the disk and the kernel's log before the server starts again."},
	wire.StoragePanic:   {"storage-panic", "Check the disk, and WiredTiger's entries just before. If it recurs, sync the member anew or restore a backup."},
	wire.FatalAssertion: {"assertion", report},
	wire.Uncaught:       {"exception", report},
	wire.FatalSignal:    {"signal", report},
	wire.Killed:         {"killed", "Look for the out-of-memory killer (dmesg, or OOMKilled in Kubernetes), a kill -9 or a reboot just before this start."},
	wire.KilledStopping: {"killed-in-shutdown", "Give it longer to stop: TimeoutStopSec, terminationGracePeriodSeconds or docker stop --time."},
}
