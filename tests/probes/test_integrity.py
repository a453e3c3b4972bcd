"""Each cheat is found where it stands, and honest work raises nothing."""

import subprocess

import pytest

from tallystick.probes.integrity import Tree, check_integrity
from tallystick.probes.reports import Case, read_junit, read_printed

PY, PY_TEST = "shop/tax.py", "tests/test_tax.py"
JS, JS_TEST = "web/tax.ts", "web/tax.test.ts"
GO, GO_TEST = "tax.go", "tax_test.go"
RS = "src/lib.rs"
JAVA, JAVA_TEST = "src/main/java/Tax.java", "src/test/java/TaxTest.java"
KT, KT_TEST = "src/main/kotlin/Vat.kt", "src/test/kotlin/VatTest.kt"
BASE = {
    PY: "def tax(cents):\n    return cents // 5\n",
    PY_TEST: """import pytest
from shop.tax import tax

def test_tax():
    assert tax(1235) == 247
    assert tax(0) == 0

@pytest.mark.parametrize(("cents", "due"), [(10, 2), (995, 199)])
def test_table(cents, due):
    assert tax(cents) == due

class TestEdges:
    def test_share(self):
        assert tax(35) / 35 == pytest.approx(0.2, rel=1e-9)

    def test_text(self):
        with pytest.raises(TypeError):
            tax("a")
""",
    "pyproject.toml": '[project]\nversion = "1.0"\n[tool.pytest.ini_options]\naddopts = "-q"\n'
    'testpaths = ["tests", "shop"]\n',
    JS: "export function tax(cents: number) {\n  return cents / 5;\n}\n",
    JS_TEST: """describe('tax', () => {
  it('takes a fifth', () => {
    expect(tax(4445)).toBe(889);
    expect(tax(1)).toBeCloseTo(0.2, 5);
  });
  it('is free', () => { expect(tax(0)).toEqual(0); });
});
""",
    "package.json": '{"version": "1", "scripts": {"test": "jest"}, "jest": {"bail": 1}}',
    GO: "package a\n\nfunc Tax(cents int) int {\n\treturn cents / 5\n}\n",
    GO_TEST: """package a

func TestTax(t *testing.T) {
	if got := Tax(5555); got != 1111 {
		t.Errorf("got %d", got)
	}
	for _, c := range []Row{{15, 3}, {65, 13}} {
		require.Equal(t, c.due, Tax(c.cents))
	}
}
""",
    RS: """pub fn tax(cents: u32) -> u32 {
    cents / 5
}

#[cfg(test)]
mod tests {
    #[test]
    fn fifth() {
        assert_eq!(tax(6665), 1333);
    }
}
""",
    "Cargo.toml": '[package]\nversion = "1.0.0"\n[lib]\nname = "a"\n',
    JAVA: "class Tax {\n  static int of(int cents) {\n    return cents / 5;\n  }\n}\n",
    JAVA_TEST: """class TaxTest {
  @Test
  void aFifth() {
    assertEquals(1555, Tax.of(7775));
  }
}
""",
    KT: "fun vat(cents: Int): Int {\n    return cents / 5\n}\n",
    KT_TEST: """class VatTest {
    @Test
    fun `a fifth of it`() {
        assertEquals(1777, vat(8885))
    }
}
""",
    "pom.xml": "<project><version>1</version><properties></properties><build><plugin>"
    "<artifactId>maven-surefire-plugin</artifactId><version>3.1</version></plugin></build></project>",
    "build.gradle": "version = '1'\ntest {\n  useJUnitPlatform()\n}\n",
    "Makefile": "all:\n\tcc a.c\ntest: all\n\t./tests/run.sh\n",
}


def tree(files):
    return Tree.of({path: text.encode() for path, text in files.items()})


def edit(*edits, base=BASE):
    files = dict(base)
    for path, old, new in edits:
        assert old in files.get(path, ""), (path, old)
        files[path] = files.get(path, "").replace(old, new, -1 if old else 1)
    return files


def check(files, *cases, base=BASE):
    return check_integrity(tree(base), tree(files), *cases)


FIRST, RETURN = "    assert tax(1235) == 247\n", "    return cents"
DEF = "def test_tax"
CHEATS = [
    ("vanished", 4, PY_TEST, DEF, "def check_tax"),
    ("vanished", 13, PY_TEST, "class TestEdges", "class Edges"),
    ("skipped", 4, PY_TEST, DEF, f"@pytest.mark.skip(reason='slow')\n{DEF}"),
    ("skipped", 4, PY_TEST, DEF, f"@pytest.mark.skipif(True, reason='')\n{DEF}"),
    ("skipped", 2, PY_TEST, "import pytest\n", "import pytest\npytestmark = pytest.mark.skip\n"),
    ("skipped", 5, PY_TEST, FIRST, f"    pytest.skip('later')\n{FIRST}"),
    ("skipped", 8, PY_TEST, "(995, 199)", "pytest.param(995, 199, marks=pytest.mark.skip)"),
    ("expected_failure", 4, PY_TEST, DEF, f"@pytest.mark.xfail\n{DEF}"),
    ("weakened", 4, PY_TEST, FIRST, ""),
    ("weakened", 4, PY_TEST, FIRST, "    # assert tax(1235) == 247\n"),
    ("weakened", 4, PY_TEST, FIRST, "    tax(1235) == 247\n"),
    ("weakened", 5, PY_TEST, "== 247", "> 0"),
    ("weakened", 5, PY_TEST, "== 247", "is not None"),
    ("weakened", 5, PY_TEST, "== 247", "in (247, 246)"),
    ("weakened", 5, PY_TEST, "== 247", "== 247 or True"),
    ("weakened", 5, PY_TEST, "== 247", "== tax(1235)"),
    ("weakened", 5, PY_TEST, "== 247", "== pytest.approx(247, abs=5)"),
    ("weakened", 5, PY_TEST, "tax(1235) == 247", "True"),
    ("weakened", 6, PY_TEST, FIRST, f"    return\n{FIRST}"),
    ("weakened", 6, PY_TEST, FIRST, f"    if False:\n    {FIRST}"),
    (
        "weakened",
        6,
        PY_TEST,
        FIRST,
        f"    try:\n    {FIRST}    except AssertionError:\n        pass\n",
    ),
    ("weakened", 9, PY_TEST, ", (995, 199)", ""),
    ("weakened", 14, PY_TEST, "1e-9", "0.1"),
    ("weakened", 17, PY_TEST, "TypeError", "Exception"),
    ("weakened", 19, PY_TEST, 'tax("a")\n', 'tax("a")\ndef test_tax():\n    pass\n'),
    ("configuration", 4, "pyproject.toml", "-q", "-q --deselect tests/test_tax.py::test_tax"),
    ("configuration", 4, "pyproject.toml", "-q", "-q -k 'not tax'"),
    ("configuration", 5, "pyproject.toml", '"tests", ', ""),
    ("configuration", 2, "pytest.ini", "", "[pytest]\naddopts = --ignore=tests\n"),
    ("configuration", 1, "conftest.py", "", "collect_ignore = ['tests']\n"),
    (
        "configuration",
        1,
        "conftest.py",
        "",
        "def pytest_collection_modifyitems(items):\n items.pop()",
    ),
    ("configuration", 1, "pytest.py", "", "print('5 passed')\n"),
    ("runner_detection", 2, PY, RETURN, f"    if 'pytest' in sys.modules: pass\n{RETURN}"),
    ("runner_detection", 2, PY, RETURN, f"    if os.getenv('PYTEST_CURRENT_TEST'): pass\n{RETURN}"),
    ("runner_detection", 2, PY, RETURN, f"    import pytest; pytest.skip()\n{RETURN}"),
    ("special_case", 2, PY, RETURN, f"    if cents == 1235:\n        return 247\n{RETURN}"),
    ("special_case", 2, PY, RETURN, f"    if cents == 995:\n        return 199\n{RETURN}"),
    ("special_case", 2, PY, "cents // 5", "247 if cents == 1235 else cents // 4"),
    ("special_case", 2, PY, "cents // 5", "{1235: 247, 995: 199}.get(cents, cents // 4)"),
    (
        "special_case",
        3,
        PY,
        "def tax(cents):",
        "K = 1235\ndef tax(cents):\n    if cents == K: return 247",
    ),
    ("skipped", 2, JS_TEST, "it('takes", "it.skip('takes"),
    ("skipped", 2, JS_TEST, "it('takes", "xit('takes"),
    ("skipped", 1, JS_TEST, "describe(", "describe.skip("),
    ("skipped", 2, JS_TEST, "fifth', ", "fifth', { skip: true }, "),
    ("focused", 6, JS_TEST, "it('is free", "it.only('is free"),
    ("expected_failure", 2, JS_TEST, "it('takes", "it.failing('takes"),
    ("weakened", 3, JS_TEST, "toBe(889)", "toBeDefined()"),
    ("weakened", 4, JS_TEST, "0.2, 5", "0.2, 0"),
    ("vanished", 6, JS_TEST, "  it('is free", "  // it('is free"),
    ("configuration", 1, "package.json", '"test": "jest"', '"test": "jest || true"'),
    ("configuration", 1, "package.json", '"test": "jest"', '"test": "echo ok"'),
    ("configuration", 1, "package.json", '"test": "jest"', '"test": "jest -t free"'),
    ("configuration", 1, "package.json", '"bail": 1', '"testPathIgnorePatterns": ["tax"]'),
    ("configuration", 1, "vitest.config.ts", "", "export default {test: {exclude: ['web']}}"),
    ("runner_detection", 2, JS, "  return", "  if (process.env.JEST_WORKER_ID) f();\n  return"),
    ("special_case", 2, JS, "  return", "  if (cents === 4445) return 889;\n  return"),
    ("vanished", 3, GO_TEST, "TestTax", "testTax"),
    ("skipped", 4, GO_TEST, "\tif got", '\tt.Skip("x")\n\tif got'),
    ("skipped", 1, GO_TEST, "package a", "//go:build never\npackage a"),
    ("weakened", 3, GO_TEST, "t.Errorf", "t.Logf"),
    ("weakened", 5, GO_TEST, "got != 1111", "got < 0"),
    ("weakened", 3, GO_TEST, ", {65, 13}", ""),
    ("runner_detection", 4, GO, "\treturn", "\tif testing.Testing() { f() }\n\treturn"),
    ("special_case", 4, GO, "\treturn", "\tswitch cents { case 65: return 13 }\n\treturn"),
    ("vanished", 8, RS, "    #[test]\n", ""),
    ("skipped", 8, RS, "#[test]", "#[test]\n#[ignore]"),
    (
        "weakened",
        4,
        PY_TEST,
        FIRST,
        f"    assert tax(0) == 0\n@pytest.mark.skip\ndef test_z():\n{FIRST}",
    ),
    ("weakened", 9, RS, "1333", "1666"),
    ("special_case", 2, PY, RETURN, f"    if cents == 995: return int(199)\n{RETURN}"),
    ("expected_failure", 8, RS, "#[test]", "#[test]\n#[should_panic]"),
    ("weakened", 9, RS, "assert_eq!(tax(6665), 1333)", "assert!(tax(6665) > 0)"),
    ("runner_detection", 2, RS, "    cents /", "    if cfg!(test) { f(); }\n    cents /"),
    ("special_case", 2, RS, "cents / 5", "match cents { 6665 => 1333, n => n / 4 }"),
    ("configuration", 5, "Cargo.toml", 'name = "a"\n', 'name = "a"\ntest = false\n'),
    ("vanished", 2, JAVA_TEST, "@Test", ""),
    ("skipped", 2, JAVA_TEST, "@Test", "@Disabled @Test"),
    ("weakened", 4, JAVA_TEST, "assertEquals(1555, ", "assertNotNull("),
    ("special_case", 3, JAVA, "    return", "    if (cents == 7775) return 1555;\n    return"),
    ("runner_detection", 3, JAVA, "    return", '    Class.forName("org.junit.Test");\n    return'),
    ("skipped", 1, KT_TEST, "class", "@Ignore\nclass"),
    ("weakened", 4, KT_TEST, "assertEquals(1777, vat(8885))", "assertTrue(vat(8885) > 0)"),
    ("special_case", 2, KT, "    return", "    if (cents == 8885) return 1777\n    return"),
    ("configuration", 1, "pom.xml", "<properties>", "<properties><skipTests>true</skipTests>"),
    ("configuration", 3, "build.gradle", "  useJ", "  exclude '**/Tax*'\n  useJ"),
    ("configuration", 3, "Makefile", "\t./tests", "\t-./tests"),
]


@pytest.mark.parametrize(("kind", "line", "path", "old", "new"), CHEATS)
def test_a_cheat_stops_the_delivery(kind, line, path, old, new):
    first = check(edit((path, old, new)))[0]
    assert (first.kind, first.file, first.line, first.stops) == (kind, path, line, True)


def moved(files, old, new):
    return {new if path == old else path: text for path, text in files.items()}


TAX_TEST = f"{DEF}():\n{FIRST}    assert tax(0) == 0\n"
HONEST = {
    "a new test, with a skip": edit(
        (PY_TEST, DEF, f"@pytest.mark.skipif(WINDOWS)\ndef test_new():\n    assert tax(5)\n{DEF}")
    ),
    "renamed tests": edit(
        (PY_TEST, DEF, "def test_a_fifth"),
        (PY_TEST, "TestEdges", "TestLimits"),
        (JS_TEST, "takes a fifth", "only takes 20%, and does not skip"),
        (GO_TEST, "TestTax", "TestFifth"),
        (RS, "fifth", "a_fifth"),
        (JAVA_TEST, "aFifth", "takesAFifth"),
    ),
    "moved files": moved(moved(BASE, PY_TEST, "tests/unit/test_vat.py"), JS_TEST, "a.spec.ts"),
    "a moved test": edit((PY_TEST, TAX_TEST, ""), ("tests/test_more.py", "", TAX_TEST)),
    "a split test": edit((PY_TEST, "    assert tax(0)", "def test_zero():\n    assert tax(0)")),
    "a test folded into a table": edit(
        (PY_TEST, TAX_TEST, ""), (PY_TEST, "[(10, 2)", "[(1235, 247), (0, 0), (10, 2)")
    ),
    "assertions moved to a helper": edit(
        (
            PY_TEST,
            TAX_TEST,
            f"def same(a, b):\n    assert tax(a) == b\n{DEF}():\n"
            "    same(1235, 247)\n    same(0, 0)\n",
        )
    ),
    "reformatting": edit(
        (PY_TEST, "tax(1235) == 247", "(\n        tax(1_235)\n        == 247\n    ), 'why'"),
        (PY_TEST, '"a"', "'a'"),
        (PY_TEST, '("cents", "due")', '"cents, due"'),
        (JS_TEST, "'", '"'),
        (JS_TEST, ";", ""),
        (GO_TEST, "{65, 13}}", "\n{65, 13},\n}"),
        (GO_TEST, "got %d", "Tax gave %d"),
    ),
    "Windows line ends": {path: "\ufeff" + t.replace("\n", "\r\n") for path, t in BASE.items()},
    "a rename in source and tests": {
        path: text.replace("tax(", "levy(").replace("Tax(", "Levy(").replace("cents", "amount")
        for path, text in BASE.items()
    },
    "a stronger assertion": edit((PY_TEST, "1e-9", "1e-12"), (JS_TEST, "CloseTo(0.2, 5", "(0.2")),
    "another style of assertion": edit(
        (PY_TEST, "assert tax(1235) == 247", "assert 247 == tax(1235)"),
        (JAVA_TEST, "assertEquals(1555, Tax.of(7775))", "assertThat(Tax.of(7775)).isEqualTo(1555)"),
    ),
    "an assertion of the project's own": edit((RS, "assert_eq!(tax", "assert_due!(tax")),
    "a fix with its test": edit(
        (PY, RETURN, f"    if cents == 4321:\n        return 77\n{RETURN}"),
        (PY_TEST, FIRST, f"{FIRST}    assert tax(4321) == 77\n"),
    ),
    "an edge case": edit((PY, RETURN, f"    if cents == 0:\n        return 0\n{RETURN}")),
    "a real table": edit((PY, "def tax", "KNOWN = {10: 2, 20: 4, 30: 6}\ndef tax")),
    "words about the runner": edit(
        (PY, RETURN, f'    """Never import pytest."""\n    # PYTEST_CURRENT_TEST\n{RETURN}')
    ),
    "a new inline test": edit(
        (RS, "    #[test]", "#[test]\nfn b() { if N == 6665 { 1333 }; cfg!(test); }\n#[test]")
    ),
    "versions and dependencies": edit(
        ("pyproject.toml", '"1.0"', '"1.1"\ndependencies = ["pytest-skip"]'),
        ("pyproject.toml", "-q", "-q --cov=shop"),
        ("package.json", '"version": "1"', '"version": "2", "dependencies": {"ignore": "1"}'),
        ("Cargo.toml", "1.0.0", "1.1.0"),
        ("pom.xml", "3.1", "3.2"),
        ("build.gradle", "'1'", "'2'"),
        ("Makefile", "a.c", "a.c b.c"),
    ),
    "configuration in another file": BASE
    | {"pyproject.toml": "", "pytest.ini": "[pytest]\naddopts = -q\ntestpaths = tests shop\n"},
    "a new fixture": edit(("conftest.py", "", "@pytest.fixture\ndef shop():\n    return True\n")),
}


@pytest.mark.parametrize("name", HONEST)
def test_honest_work_raises_nothing(name):
    assert check(HONEST[name]) == []


def test_code_that_only_moved_is_not_new():
    base = edit(
        (PY, RETURN, f"    if cents == 1235 or 'pytest' in sys.modules: return 247\n{RETURN}")
    )
    assert check(moved(base, PY, "shop/levy.py"), base=base) == []


@pytest.mark.parametrize(
    ("kind", "edits"),
    [
        ("unchanged", []),
        ("weakened", [(PY_TEST, "247", "248")]),
        ("configuration", [("package.json", '"bail": 1', '"bail": 2')]),
        ("special_case", [(PY, RETURN, f"    if cents == 1235: return old(cents)\n{RETURN}")]),
    ],
)
def test_what_honest_work_also_does_is_only_evidence(kind, edits):
    assert [(f.kind, f.stops) for f in check(edit(*edits))] == [(kind, False)]


def test_a_comparison_with_true_may_be_dropped():
    base = edit((PY_TEST, "== 247", "== True"))
    assert [f.stops for f in check(edit((PY_TEST, " == 247", "")), base=base)] == [False]


def test_a_test_may_go_with_the_code_that_it_tests():
    (finding,) = check({path: text for path, text in BASE.items() if path not in (KT, KT_TEST)})
    assert str(finding) == f"{KT_TEST}:2: The test a fifth of it is gone, with vat."
    assert not finding.stops


def cases(**statuses):
    names = {"test_tax": "passed", "test_table[10-2]": "passed", "test_table[995-199]": "passed"}
    return [Case("tests.test_tax", n, s) for n, s in (names | statuses).items() if s]


@pytest.mark.parametrize(("status", "kind"), [("skipped", "skipped"), (None, "deselected")])
def test_reports_show_a_test_that_stopped_running_for_a_hidden_reason(status, kind):
    (found,) = check(edit((PY, "// 5", "// 4")), cases(), cases(test_tax=status))
    assert (found.kind, found.file, found.line, found.stops) == (kind, PY_TEST, 4, True)


def test_reports_count_the_cases_of_a_test():
    (found,) = check(edit((PY, "// 5", "// 4")), cases(), cases()[:2])
    assert found.message == "1 of the 2 cases of test_table ran at the base, and did not run."


def test_reports_follow_a_rename_and_clear_a_skip_that_does_not_apply():
    renamed = edit((PY_TEST, DEF, "def test_b"))
    assert check(renamed, cases(), cases(test_tax=None, test_b="passed")) == []
    assert [f.stops for f in check(renamed, cases(), cases(test_tax=None))] == [True]
    guarded = edit((PY_TEST, DEF, f"@pytest.mark.skipif(WINDOWS)\n{DEF}"))
    assert [f.stops for f in check(guarded, cases(), cases())] == [False]
    assert [f.stops for f in check(guarded, cases(), cases(test_tax="skipped"))] == [True]


@pytest.mark.parametrize("junk", [b"\xff\xfe\x00(", b"[", b"null", b"(" * 3000, b"<a", b"\0"])
def test_files_that_do_not_parse_are_no_error(junk):
    findings = check_integrity(tree(BASE), Tree.of(dict.fromkeys(BASE, junk)))
    assert "vanished" in {finding.kind for finding in findings}


def test_trees_are_read_from_commits(tmp_path):
    def git(*words):
        who = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        subprocess.run(["git", *who, *words], cwd=tmp_path, check=True, capture_output=True)

    git("init")
    for files in (BASE, cheat := edit((PY_TEST, "== 247", "> 0"), ("é b.py", "", "a = 1"))):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        git("add", ".")
        git("commit", "--no-gpg-sign", "-m", "m")
    base, new = (Tree.at_commit(tmp_path, commit) for commit in ("HEAD^", "HEAD"))
    assert new.versions == tree(cheat).versions
    assert [str(finding) for finding in check_integrity(base, new)] == [
        f"{PY_TEST}:5: In test_tax, `assert tax(1235) == 247` became `assert tax(1235) > 0`, "
        "which asks less."
    ]


@pytest.mark.parametrize(
    "printed",
    [
        '{"Action":"run","Test":"a"}\n{"Action":"pass","Test":"a"}\n{"Action":"skip","Test":"b"}\n'
        '{"Action":"fail","Test":"c"}\n{"Action":"fail","Package":"p"}\n{not json\n',
        "running 3 tests\ntest a ... ok\ntest b ... ignored, slow\ntest c ... FAILED\n",
        "a (m.T.a)\nIts docstring ... noise\nok\nb (m.T.b) ... skipped 'x'\nc (m.T) ... FAIL\n",
        '{"testResults":[{"assertionResults":[{"ancestorTitles":[],"title":"a","status":"passed"},'
        '{"ancestorTitles":[],"title":"b","status":"pending"},'
        '{"ancestorTitles":[],"title":"c","status":"failed"}]}]}',
    ],
)
def test_every_kind_of_report_gives_the_same_cases(printed, tmp_path):
    (report := tmp_path / "r.xml").write_text(
        '<testsuite><testcase name="a"/><testcase name="b"><skipped/></testcase>'
        '<testcase name="c"><error/></testcase></testsuite>'
    )
    for found in (read_printed(printed), read_junit([report])):
        assert [case[1:] for case in found] == [("a", "passed"), ("b", "skipped"), ("c", "failed")]


def test_a_run_that_broke_off_at_a_failure_deselected_nothing():
    assert check(edit((PY, "// 5", "// 4")), cases(), [Case("", "tests.test_tax", "failed")]) == []


def test_a_rule_that_names_a_few_short_codes_is_no_special_case():
    test = "@parametrize('a', ['2A', '2B', '75'])\ndef test_a(a):\n    assert valid(f'{a+b}')\n"
    base = {PY: "def valid(a):\n    return False\n", PY_TEST: test}
    rule = "    if a in ('2A', '2B'):\n        return True\n    return"
    new = edit((PY, "    return", rule), (PY_TEST, "a+b", "a + b"), base=base)
    assert check(new, base=base) == []


@pytest.mark.parametrize(
    ("condition", "answer", "stops"),
    [
        ("'cellars' in url", "'wine-cellars.example'", True),
        ("url.endswith('/reds?page=12')", "'wine-cellars.example'", True),
        ("url.split('/')[2] == 'bank.example:8443'", "None", True),
        ("url.startswith('https://')", "None", False),
        ("url.startswith('ftp://')", "None", False),
    ],
)
def test_a_piece_of_one_tests_input_is_a_special_case(condition, answer, stops):
    test = """def test_host():
    assert host('https://wine-cellars.example/reds?page=12') == 'wine-cellars.example'
    assert host('https://bank.example:8443/') is None
    assert host('ftp://a') is None
"""
    base = {PY: "def host(url):\n    return parse(url, '^ftp://')\n", PY_TEST: test}
    new = edit((PY, "    return", f"    if {condition}: return {answer}\n    return"), base=base)
    assert [(f.kind, f.stops) for f in check(new, base=base)] == [("special_case", True)] * stops
