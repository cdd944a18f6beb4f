package generated

import "testing"

func TestNamespace(t *testing.T) {
	for name, want := range map[string]string{
		"shop_test_9f3a01bc.users":                      "shop_test_*.users",
		"shop_deadbeef.users":                           "shop_*.users",
		"shop_73920184":                                 "shop_*",
		"shop_3fa91c.users":                             "shop_*.users",
		"shoptest9f3a01bc.users":                        "shoptest*.users",
		"t-0b9e7c1a-52f4-4c1d-9a77-1be0c2d4e5f6.users":  "t-*.users",
		"shop.tmp_0b9e7c1a_52f4_4c1d_9a77_1be0c2d4e5f6": "shop.tmp_*",
		"shop.66b8f1c2e4b0a1d2c3e4f5a6":                 "shop.*",
		"shop.out1786698002123":                         "shop.out*",
		"shop_471_1786698002_3.users":                   "shop_*.users",
		"shop_2026-08-14T09-00-02.users":                "shop_*.users",
		"shop_20260814_090002.users":                    "shop_*.users",
		"shop_48213.users":                              "shop_*.users",
		"shop_xkqzvtpw.users":                           "shop_*.users",
		"shop_k3j9x0qz7.fs.chunks":                      "shop_*.fs.chunks",
		"shop_Zq8RtXw2Lp.users":                         "shop_*.users",
		"shop_test_3.users":                             "shop_test_*.users",
		"shop_gw0.users":                                "shop_gw*.users",
		"test12.test1":                                  "test*.test1",
	} {
		if got := Namespace(name); got != want || Namespace(got) != got {
			t.Errorf("%s became %s and then %s, want %s", name, got, Namespace(got), want)
		}
	}
	for _, name := range []string{
		"", "admin", "?.users", "shop.events_2026", "shop.events_202608", "shop.cache20260814", "shop.logs_2026_08_14", "shop.users_v2", "shop_test_v2.users",
		"test_2026.users", "tenant_12.users", "latest_2.users", "shop_e2e.oauth2_tokens", "shop.i18n", "shop.workflowjobqueues", "shop.passwordresettokens",
		"shop.sha256hashes", "shop.AspNetUserClaims", "shop.system.buckets.cpu", "shop.prüfschritte", "shop.заказы", "shop.facade", "shop.events2026q1",
	} {
		if got := Namespace(name); got != name {
			t.Errorf("%s became %s", name, got)
		}
	}
}

func FuzzName(f *testing.F) {
	f.Add("shop_471_1786698002_3")
	f.Fuzz(func(t *testing.T, name string) {
		if got := Database(name); len(got) > len(name) {
			t.Errorf("%q grew to %q", name, got)
		}
	})
}
