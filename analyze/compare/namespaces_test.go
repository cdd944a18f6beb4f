package compare

import (
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/mongosleuth/mongosleuth/analyze"
	"github.com/mongosleuth/mongosleuth/internal/generated"
)

// using is a run with one query on each namespace, by the field after its slash or else by email.
func using(namespaces string) []*analyze.Report {
	r := &analyze.Report{}
	for word := range strings.FieldsSeq(namespaces) {
		ns, field, given := strings.Cut(word, "/")
		if !given {
			field = "email"
		}
		r.Shapes = append(r.Shapes, analyze.Shape{Namespace: ns, Shape: "find {" + field + ": ?}"})
	}
	return []*analyze.Report{r}
}

func commonNames(n *namespaces, run []*analyze.Report) string {
	var names []string
	for _, s := range run[0].Shapes {
		names = append(names, n.common(s.Namespace))
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func TestCommonNames(t *testing.T) {
	for name, c := range map[string]struct{ before, after, want, wantAfter string }{
		"hex":                  {"s_9f3a01bc.users s_9f3a01bc", "s_77ab01cd.users s_77ab01cd", "s_* s_*.users", ""},
		"no separator":         {"shop9f3a01bc.users", "shop77ab01cd.users shop12345678.users", "shop*.users", ""},
		"a baseline":           {"s_*.users", "s_77ab01cd.users", "s_*.users", ""},
		"letters that read":    {"s_*.users", "s_kelomu.users", "s_*.users", ""},
		"process ids":          {"s_471.users", "s_48213.users", "s_*.users", ""},
		"a database each":      {"s_9f3a01bc.a s_0c1d2e3f.b", "s_77ab01cd.a s_11aa22bb.b s_5e5e5e5e.b", "s_*.a s_*.b", ""},
		"workers":              {"s_test_1.a s_test_2.b", "s_test_1.b s_test_2.b s_test_3.a", "s_test_*.a s_test_*.b", ""},
		"one worker":           {"test1.a", "test1.a", "test1.a", ""},
		"another database":     {"shop_ci.a shop_ci.b pay_ci.a", "shop_test.a shop_test.b pay_test.a", "pay_test.a shop_test.a shop_test.b", ""},
		"a longer name":        {"shop.a pay.a", "shop_test.a pay_test.a", "pay_test.a shop_test.a", ""},
		"no likeness in name":  {"ci.a ci.b admin", "dev.a dev.b dev.c admin", "admin dev.a dev.b", "admin dev.a dev.b dev.c"},
		"other collections":    {"shop.a", "pay.b/sum", "shop.a", "pay.b"},
		"a second database":    {"shop.a", "shop.a shop_copy.a", "shop.a", "shop.a shop_copy.a"},
		"collections":          {"s.t_1786698002 s.u_12/a", "s.t_1786698555 s.u_977/b", "s.t_* s.u_*", ""},
		"years":                {"s.e_2025 s.e_2026", "s.e_2025 s.e_2026 s.e_2027", "s.e_2025 s.e_2026", "s.e_2025 s.e_2026 s.e_2027"},
		"versions":             {"test_v1.a test_v2.a", "test_v1.a test_v2.a", "test_v1.a test_v2.a", ""},
		"tenants":              {"t_9f3a01bc.a t_77ab01cd.a", "t_9f3a01bc.a t_77ab01cd.a", "t_77ab01cd.a t_9f3a01bc.a", ""},
		"one gone and one new": {"s.coupons/code s.audit/_id", "s.reviews/stars s.metrics/_id", "s.audit s.coupons", "s.metrics s.reviews"},
	} {
		before, after := using(c.before), using(c.after)
		n := namespacesOf(before, after)
		if c.wantAfter == "" {
			c.wantAfter = c.want
		}
		if was, is := commonNames(n, before), commonNames(n, after); was != c.want || is != c.wantAfter {
			t.Errorf("%s: %q and %q, want %q and %q", name, was, is, c.want, c.wantAfter)
		}
	}
}

func TestRandomNamesMatch(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	const lower, digits = "abcdefghijklmnopqrstuvwxyz", "0123456789"
	for _, alphabet := range []string{digits, digits + "abcdef", lower, lower + digits, lower + strings.ToUpper(lower) + digits} {
		for _, form := range []string{"shop_%.users", "%.users", "shop.users_%", "shop.%", "t_%.c_%"} {
			for round := range 24 {
				length, many := []int{5, 6, 8, 21}[round%4], 1+round/12*9
				names := func(count int, show func(string) string) []*analyze.Report {
					var all []string
					for range count {
						token := make([]byte, length)
						for i := range token {
							token[i] = alphabet[random.IntN(len(alphabet))]
						}
						all = append(all, show(strings.ReplaceAll(form, "%", string(token))))
					}
					return using(strings.Join(all, " "))
				}
				before, after := names(many, []func(string) string{strings.Clone, generated.Namespace}[round/4%2]), names(2*many-1, strings.Clone)
				n := namespacesOf(before, after)
				if was, is := commonNames(n, before), commonNames(n, after); was != is || strings.Contains(was, " ") {
					t.Errorf("%s, %d of %s: %q and %q", form, length, alphabet, was, is)
				}
			}
		}
	}
}

func TestCollectionsInShapes(t *testing.T) {
	joining := func(id string) edit {
		return func(r *analyze.Report) {
			r.Shapes[0].Namespace = "shop_" + id + ".orders"
			r.Shapes[0].Shape = "aggregate [{$lookup: {as: u, from: users_" + id + "}}, {$unionWith: old_" + id + "}, {$out: {coll: sums_" + id + ", db: ?}}]"
			r.Errors = []analyze.ErrorCount{{Code: 11000, Namespace: r.Shapes[0].Namespace, Count: 4}}
		}
	}
	result, err := Runs(side(run(1, joining("9f3a01bc"))), side(run(1, joining("77ab01cd"))), Defaults())
	if err != nil {
		t.Fatal(err)
	}
	const want = "aggregate [{$lookup: {as: u, from: users_*}}, {$unionWith: old_*}, {$out: {coll: sums_*, db: ?}}]"
	if len(result.Shapes) != 1 || result.Shapes[0].Shape != want || len(result.Errors) != 1 || result.Errors[0].Change != Same {
		t.Errorf("shapes %+v, errors %+v", result.Shapes, result.Errors)
	}
}
