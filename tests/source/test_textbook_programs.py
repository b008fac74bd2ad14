import pytest
from helpers import behaves, kept_loops
from sanitized import run_sanitized
from textbook import PROGRAMS

import explorer as ex
from explorer.api.lowering import compilation_of
from explorer.ui.playback import playable

NEEDS_UNROLLING = {
    "red_black": "it runs over a Python tuple",
    "fast_fourier": "needs a plain number",
}


@pytest.mark.bulk
@pytest.mark.parametrize("name", PROGRAMS)
def test_every_stage_agrees_with_python_and_no_loop_is_unrolled(name):
    fn, arguments = PROGRAMS[name]
    low = behaves(fn, *arguments, rtol=1e-9, loops="keep")
    assert kept_loops(low)
    unrolled = [note for note in low["graph"].notes if "unrolled" in note or "taken out" in note]
    assert len(unrolled) == (name in NEEDS_UNROLLING)
    assert all(NEEDS_UNROLLING[name] in note for note in unrolled)


@pytest.mark.bulk
@pytest.mark.parametrize("name", PROGRAMS)
def test_it_is_checked_drawn_played_counted_and_optimised(name, capfd, tmp_path):
    fn, arguments = PROGRAMS[name]
    low = ex.lower(fn, *arguments, loops="keep")
    report = low.check()
    assert report.ok, report
    low.save(tmp_path / "stages.html")
    assert "cannot be built" not in (tmp_path / "stages.html").read_text()
    assert not capfd.readouterr().err  # Graphviz complains there.
    assert playable(compilation_of(low))[0].events and low.cost().stores
    assert all(copy.reason for copy in compilation_of(low)["buffered"].ir.memory.copies)
    behaves(fn, *arguments, rtol=1e-9, low=low.optimize(), stages=["c"])


@pytest.mark.bulk
def test_the_c_is_clean_under_sanitizers(tmp_path):
    cases = [(ex.lower(fn, *given, loops="keep"), given) for fn, given in PROGRAMS.values()]
    result = run_sanitized(cases, tmp_path)
    assert result.returncode == 0, result.stderr
