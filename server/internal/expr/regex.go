package expr

import (
	"cmp"
	"strings"
	"unicode/utf8"

	"github.com/mongosleuth/mongosleuth/internal/bsonx"
	"github.com/mongosleuth/mongosleuth/server/internal/errs"
	"github.com/mongosleuth/mongosleuth/server/internal/regex"
)

var regexSignature = signature{51103, 31024, []param{{"input", 31022}, {"regex", 31023}, {"options", optional}}}

// searching is a regular expression operator, with its result for a null input or pattern.
func searching(ifNull value, search func(env *Env, re *regex.Regexp, text string) (value, error)) operator {
	return func(p *parser, name string, spec value) *node {
		var known *regex.Regexp
		operands := p.arguments(regexSignature, name, spec)
		n := p.apply(name, operands, func(c call) (value, error) {
			input, re := c.args[0], known
			if !bsonx.IsNullish(input) && input.Type != bsonx.TypeString {
				return c.wrongType(51104, "'input' to be a string", input)
			}
			var err error
			if re == nil {
				re, err = compileRegex(name, c.args[1], c.args[2])
			}
			if re == nil || bsonx.IsNullish(input) {
				return ifNull, err
			}
			return search(c.Env, re, bsonx.Text(input))
		})
		return n.neverConstant().afterFold(func() (err error) {
			if pattern, options := operands[1], operands[2]; pattern.constant && (options == nil || options.constant) {
				args, _ := evalAll(frame{}, operands[1:]) // They are constants.
				known, err = compileRegex(name, args[0], args[1])
			}
			return err
		})
	}
}

// compileRegex gives nil for a null pattern.
func compileRegex(name string, source, flags value) (*regex.Regexp, error) {
	pattern, options := bsonx.Text(source), bsonx.Text(flags)
	switch {
	case !bsonx.IsNullish(source) && source.Type != bsonx.TypeString && source.Type != bsonx.TypeRegex:
		return nil, wrongType(51105, name, "'regex' to be a string or a regex", source)
	case !bsonx.IsNullish(flags) && flags.Type != bsonx.TypeString:
		return nil, wrongType(51106, name, "'options' to be a string", flags)
	case source.Type == bsonx.TypeRegex:
		var own string
		if pattern, own = source.Regex(); own != "" && !bsonx.IsNullish(flags) {
			return nil, errs.New(51107, "%s: found regex options in both 'regex' and 'options'", name)
		}
		options += own
	}
	switch {
	case strings.Contains(pattern, "\x00"):
		return nil, errs.New(51109, "%s: regular expression cannot contain an embedded null byte", name)
	case strings.Contains(options, "\x00"):
		return nil, errs.New(51110, "%s: regular expression options cannot contain an embedded null byte", name)
	case bsonx.IsNullish(source):
		_, err := regex.Compile("", options)
		return nil, err
	}
	re, err := regex.Compile(pattern, options)
	if errs.CodeOf(err) == 51091 {
		return nil, errs.New(51111, "Invalid Regex in %s: %v", name, err)
	}
	return re, err
}

func regexMatch(_ *Env, re *regex.Regexp, text string) (value, error) {
	matched, err := re.Match(text)
	return bsonx.Bool(matched), err
}

func regexFind(env *Env, re *regex.Regexp, text string) (value, error) {
	match, err := re.Find(text)
	if match == nil {
		return bsonx.Null, err
	}
	return describeMatch(env, text, match, utf8.RuneCountInString(text[:match[0]]))
}

func regexFindAll(env *Env, re *regex.Regexp, text string) (value, error) {
	var out bsonx.Builder
	counted, index := 0, 0
	for match, err := range re.All(text) {
		if err != nil {
			return missing, err
		}
		counted, index = match[0], index+utf8.RuneCountInString(text[counted:match[0]])
		found, err := describeMatch(env, text, match, index)
		if err = cmp.Or(err, env.Limit.CheckSize(out.Push(found).Size()), env.Check()); err != nil {
			return missing, err
		}
		next := match[1]
		if match[0] == next {
			_, width := utf8.DecodeRuneInString(text[next:])
			next += width
		}
		if next == len(text) { // MongoDB starts no further search at the end.
			break
		}
	}
	return out.Array(), nil
}

// describeMatch builds the document for one match, which starts at that code point.
func describeMatch(env *Env, text string, match []int, index int) (value, error) {
	var captures, out bsonx.Builder
	for i := 2; i < len(match); i += 2 {
		capture := bsonx.Null
		if match[i] >= 0 {
			capture = bsonx.String(text[match[i]:match[i+1]])
		}
		if err := env.Limit.CheckSize(captures.Push(capture).Size()); err != nil {
			return missing, err
		}
	}
	out.Add("match", bsonx.String(text[match[0]:match[1]])).Add("idx", integer(index)).Add("captures", captures.Array())
	return out.Document(), nil
}
