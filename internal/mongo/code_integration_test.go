//go:build integration

package mongo

import (
	"errors"
	"slices"
	"testing"

	"go.mongodb.org/mongo-driver/v2/bson"
	driver "go.mongodb.org/mongo-driver/v2/mongo"

	"github.com/mongosleuth/mongosleuth/internal/testutil/mongotest"
)

func TestCodeNamesAreMongoDBs(t *testing.T) {
	// These errors carry further fields, without which a failpoint cannot raise them.
	detailed := []Code{DocumentValidationFailure, StaleDBVersion, CannotConvertIndexToUnique, DuplicateKey, StaleConfig}
	admin := mongotest.Connect(t, mongotest.Standalone(t).URI()+"&retryReads=false&serverMonitoringMode=poll&heartbeatFrequencyMS=500").Database("admin")
	for code, want := range codeNames {
		if slices.Contains(detailed, code) {
			continue
		}
		err := admin.RunCommand(t.Context(), bson.D{
			{Key: "configureFailPoint", Value: "failCommand"}, {Key: "mode", Value: bson.M{"times": 1}},
			{Key: "data", Value: bson.M{"failCommands": bson.A{"dbStats"}, "errorCode": int32(code)}},
		}).Err()
		if err != nil {
			t.Fatal(err)
		}
		err = admin.RunCommand(t.Context(), bson.M{"dbStats": 1}).Err()
		if failure, ok := errors.AsType[driver.CommandError](err); !ok || failure.Name != want {
			t.Errorf("%d is named %s, but mongod says %v", code, want, err)
		}
	}
}
