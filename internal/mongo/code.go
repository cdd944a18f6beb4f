package mongo

import (
	"strconv"
	"strings"
)

//go:generate go test -run TestCodeNamesAreCurrent -update

// Code is a MongoDB error code.
type Code int32

// The named codes. A comment gives the codeName of MongoDB 8.0 where that differs.
const (
	InternalError                                Code = 1
	BadValue                                     Code = 2
	NoSuchKey                                    Code = 4
	GraphContainsCycle                           Code = 5
	HostUnreachable                              Code = 6
	HostNotFound                                 Code = 7
	UnknownError                                 Code = 8
	FailedToParse                                Code = 9
	UserNotFound                                 Code = 11
	Unauthorized                                 Code = 13
	TypeMismatch                                 Code = 14
	Overflow                                     Code = 15
	InvalidLength                                Code = 16
	ProtocolError                                Code = 17
	AuthenticationFailed                         Code = 18
	IllegalOperation                             Code = 20
	InvalidBSON                                  Code = 22
	AlreadyInitialized                           Code = 23
	LockTimeout                                  Code = 24
	NamespaceNotFound                            Code = 26
	IndexNotFound                                Code = 27
	PathNotViable                                Code = 28
	RoleNotFound                                 Code = 31
	CannotBackfillArray                          Code = 34
	ConflictingUpdateOperators                   Code = 40
	CursorNotFound                               Code = 43
	LockBusy                                     Code = 46
	NoMatchingDocument                           Code = 47
	NamespaceExists                              Code = 48
	MaxTimeMSExpired                             Code = 50
	DollarPrefixedFieldName                      Code = 52
	InvalidIDField                               Code = 53 // InvalidIdField
	NotSingleValueField                          Code = 54
	InvalidDBRef                                 Code = 55
	EmptyFieldName                               Code = 56
	DottedFieldName                              Code = 57
	CommandNotFound                              Code = 59
	StaleShardVersion                            Code = 63 // OBSOLETE_StaleShardVersion
	WriteConcernFailed                           Code = 64
	ImmutableField                               Code = 66
	CannotCreateIndex                            Code = 67
	IndexAlreadyExists                           Code = 68
	InvalidOptions                               Code = 72
	InvalidNamespace                             Code = 73
	NoReplicationEnabled                         Code = 76
	UnknownReplWriteConcern                      Code = 79
	RemoteResultsUnavailable                     Code = 83
	IndexOptionsConflict                         Code = 85
	IndexKeySpecsConflict                        Code = 86
	NetworkTimeout                               Code = 89
	ShutdownInProgress                           Code = 91
	NotSecondary                                 Code = 95
	OperationFailed                              Code = 96
	UnsatisfiableWriteConcern                    Code = 100
	NotExactValueField                           Code = 111
	WriteConflict                                Code = 112
	CommandNotSupported                          Code = 115
	ConflictingOperationInProgress               Code = 117
	DocumentValidationFailure                    Code = 121
	CommandFailed                                Code = 125
	FailedToSatisfyReadPreference                Code = 133
	ReadConcernMajorityNotAvailableYet           Code = 134
	CappedPositionLost                           Code = 136
	CursorInUse                                  Code = 143
	ExceededMemoryLimit                          Code = 146
	StaleEpoch                                   Code = 150
	DurationOverflow                             Code = 159
	IncompatibleCollationVersion                 Code = 161
	ViewDepthLimitExceeded                       Code = 165
	CommandNotSupportedOnView                    Code = 166
	OptionNotSupportedOnView                     Code = 167
	InvalidPipelineOperator                      Code = 168
	CannotIndexParallelArrays                    Code = 171
	QueryPlanKilled                              Code = 175
	AmbiguousIndexKeyPattern                     Code = 181
	PrimarySteppedDown                           Code = 189
	InvalidIndexSpecificationOption              Code = 197
	CannotBuildIndexKeys                         Code = 201
	NetworkInterfaceExceededTimeLimit            Code = 202
	TimeProofMismatch                            Code = 204
	ClusterTimeFailsRateLimiter                  Code = 205
	NoSuchSession                                Code = 206
	KeyNotFound                                  Code = 211
	DatabaseDropPending                          Code = 215
	IncompleteTransactionHistory                 Code = 217
	QueryFeatureNotAllowed                       Code = 224
	TransactionTooOld                            Code = 225
	MaxSubPipelineDepthExceeded                  Code = 232
	RetryChangeStream                            Code = 234
	CursorKilled                                 Code = 237
	NotImplemented                               Code = 238
	SnapshotTooOld                               Code = 239
	ConversionFailure                            Code = 241
	SnapshotUnavailable                          Code = 246
	StaleDBVersion                               Code = 249 // StaleDbVersion
	NoSuchTransaction                            Code = 251
	TransactionCommitted                         Code = 256
	InvalidResumeToken                           Code = 260
	TooManyLogicalSessions                       Code = 261
	ExceededTimeLimit                            Code = 262
	OperationNotSupportedInTransaction           Code = 263
	PreparedTransactionInProgress                Code = 267
	UnsatisfiableCommitQuorum                    Code = 278
	ClientDisconnect                             Code = 279
	ChangeStreamFatalError                       Code = 280
	ChangeStreamHistoryLost                      Code = 286
	TransactionExceededLifetimeLimitSeconds      Code = 290
	NoQueryExecutionPlans                        Code = 291
	QueryExceededMemoryLimitNoDiskUseAllowed     Code = 292
	APIVersionError                              Code = 322
	APIStrictError                               Code = 323
	MechanismUnavailable                         Code = 334
	UnsupportedOpQueryCommand                    Code = 352
	CannotConvertIndexToUnique                   Code = 359
	TemporarilyUnavailable                       Code = 365
	UserWritesBlocked                            Code = 371
	ReauthenticationRequired                     Code = 391
	ResourceExhausted                            Code = 402
	PooledConnectionAcquisitionExceededTimeLimit Code = 407
	QueryRejectedBySettings                      Code = 411
	AdmissionQueueOverflow                       Code = 433 // Location433
	RateLimitExceeded                            Code = 449
	PooledConnectionAcquisitionRejected          Code = 450 // Location450
	IngressRequestRateLimitExceeded              Code = 462
	AtlasError                                   Code = 8000 // Location8000
	SocketException                              Code = 9001
	LegacyNotPrimary                             Code = 10058
	NotWritablePrimary                           Code = 10107
	BSONObjectTooLarge                           Code = 10334
	DuplicateKey                                 Code = 11000
	InterruptedAtShutdown                        Code = 11600
	Interrupted                                  Code = 11601
	InterruptedDueToReplStateChange              Code = 11602
	BackgroundOperationInProgressForDatabase     Code = 12586
	BackgroundOperationInProgressForNamespace    Code = 12587
	MergeStageNoMatchingDocument                 Code = 13113
	DatabaseDifferCase                           Code = 13297
	StaleConfig                                  Code = 13388
	NotPrimaryNoSecondaryOk                      Code = 13435
	NotPrimaryOrSecondary                        Code = 13436
	OutOfDiskSpace                               Code = 14031
	CosmosRequestRateTooLarge                    Code = 16500 // Location16500
	UnknownPipelineStage                         Code = 40324 // Location40324
	IDLFailedToParse                             Code = 40414
	IDLUnknownField                              Code = 40415
	ClientMarkedKilled                           Code = 46841
	APIVersionRequired                           Code = 498870 // Location498870
)

// Name is the codeName of a reply.
func (c Code) Name() string {
	if name, ok := codeNames[c]; ok {
		return name
	}
	return "Location" + strconv.Itoa(int(c))
}

// IsCodeName reports whether a text is the [Code.Name] of a code.
func IsCodeName(text string) bool {
	if digits, numbered := strings.CutPrefix(text, "Location"); numbered {
		_, err := strconv.ParseUint(digits, 10, 31)
		return err == nil
	}
	for _, name := range codeNames {
		if name == text {
			return true
		}
	}
	return false
}
