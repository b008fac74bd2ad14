"""A machine with less memory than the limit allows."""

from scripts import printed_by


def test_every_way_to_run_explains_a_lack_of_memory(tmp_path):
    code = """
        def guarded(x):
            if x[0] < 0:
                raise KeyError("negative")
            return np.outer(x, x)

        x, row = np.ones(20_000), ex.spec(("N",), "float64")
        low = ex.lower(lambda x: np.outer(x, x), row)
        temporary = ex.lower(lambda x: np.outer(x, x).sum(), row, fuse=False)
        runs = [low, temporary, low.check, low.time, ex.lower(guarded, row).check]
        runs += [stage.run for stage in low.stages]
        for run in runs:
            run(x[:3])
        large = ex.lower(np.negative, ex.spec((20_000, 20_000), "float64"))
        runs += [lambda x: large.arguments, lambda x: large.check()]
        room = psutil.Process().memory_info().vms + 2**30
        resource.setrlimit(resource.RLIMIT_AS, (room, room))
        for run in runs:
            try:
                print("no error", type(run(x)))
            except ex.ExplorerError as error:
                print(error.cause.split(".")[0], error.remedy.split(",")[0], sep=": ")
        print(low(x[:2]).sum())
    """
    *errors, afterwards = printed_by(code, tmp_path)
    assert set(errors) == {"This machine ran out of memory: Use smaller arrays"}
    assert afterwards == "4.0"
