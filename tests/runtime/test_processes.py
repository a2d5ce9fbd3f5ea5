"""How the package behaves in a process: forks, threads, signals, processors and imports."""

import os
import platform
import shutil
import signal
import subprocess
import sys
import sysconfig
from pathlib import Path
from textwrap import dedent

import numpy as np
import pytest

import ivmf
from ivmf import IntervalArray, _core
from ivmf._runtime import cgroup, memory, threads

CPP = Path(__file__).parents[2] / "cpp"
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
x86 = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs x86-64")


def python(code, *, under=(), **variables):
    """Runs `code` in a new interpreter, and returns the words that it prints."""
    unset = ("OMP_NUM_THREADS", "IVMF_KERNEL", "KMP_INIT_AT_FORK")
    inherited = {k: v for k, v in os.environ.items() if k not in unset}
    done = subprocess.run(
        [*under, sys.executable, "-c", dedent(code)],
        env=inherited | variables,
        cwd=Path(ivmf.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


@pytest.mark.parametrize("modules", ["ivmf._core, sklearn.cluster", "sklearn.cluster, ivmf._core"])
def test_threads_work_beside_scikit_learns_and_after_a_fork(modules):
    printed = python(f"""
        import {modules}
        import os, signal, numpy as np

        X = np.random.default_rng(0).random((400, 300))

        def fit():
            model = ivmf.PMF(2, alpha=1.0, max_iter=3, tol=0, n_jobs=2, random_state=0)
            print(model.fit(X).predict([0], [0])[0], flush=True)

        fit()
        if os.fork() == 0:
            signal.alarm(60)
            fit()
            os._exit(0)
        assert os.wait()[1] == 0
        sklearn.cluster.KMeans(2, n_init=1).fit(X)
        fit()
    """)
    assert printed == printed[:1] * 3


@pytest.mark.parametrize(
    "variables", [{}, {"KMP_INIT_AT_FORK": "TRUE"}, {"KMP_INIT_AT_FORK": "FALSE"}]
)
def test_a_pool_that_forks_after_a_product_can_multiply(variables):
    code = """
        import multiprocessing, signal, numpy as np, ivmf

        def corner(_):
            return (ivmf.IntervalArray(np.ones((300, 300))) @ np.ones((300, 300))).hi[0, 0]

        signal.alarm(30)
        print(corner(0))
        for _ in range(2):
            with multiprocessing.get_context("fork").Pool(1) as pool:
                print(*pool.map(corner, [0]), corner(0))
    """
    assert python(code, **variables) == ["300.0"] * 5


@linux
@pytest.mark.parametrize(
    ("setup", "variables", "limit"),
    [
        ("", {}, np.inf),
        ("", {"OMP_NUM_THREADS": "1"}, 1),
        ("os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])", {}, 1),
        ("import threadpoolctl, ivmf._core; threadpoolctl.threadpool_limits(1)", {}, 1),
    ],
)
def test_a_large_product_starts_as_many_threads_as_it_may(setup, variables, limit):
    code = f"""
        import os
        {setup}
        import numpy as np, ivmf
        before = len(os.listdir("/proc/self/task"))
        ivmf.IntervalArray(np.ones((512, 512))) @ np.ones((512, 512))
        print(1 + len(os.listdir("/proc/self/task")) - before)
    """
    cores = min(len(os.sched_getaffinity(0)), cgroup.cpu_limit()) if _core.openmp else 1
    assert python(code, **variables) == [str(max(1, int(min(limit, cores))))]


@pytest.fixture
def control_groups(tmp_path, monkeypatch):
    """Puts the process in a mock tree of control groups, on a machine of 64 cores."""
    monkeypatch.setattr(cgroup, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(cgroup, "HIERARCHY", tmp_path)
    monkeypatch.setattr(_core, "available_threads", lambda: 64)
    monkeypatch.setattr(threads, "_cpu_limit", cgroup.cpu_limit)
    monkeypatch.setattr(memory, "memory_limit", memory.memory_limit.__wrapped__)

    def join(membership, files):
        for name, text in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return join


def version_1(quota):
    return {"cpu,cpuacct/cpu.cfs_quota_us": quota, "cpu,cpuacct/cpu.cfs_period_us": 100000}


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "350000 100000"}, 3),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/job/step", {"job/cpu.max": "400 100", "job/step/cpu.max": "800 100"}, 4),
        ("0::/my job", {"my job/cpu.max": "400 100", "my/cpu.max": "100 100"}, 4),
        ("5:memory:/docker/a\n4:cpu,cpuacct:/docker/a", version_1(200000), 2),
        ("4:cpu,cpuacct:/", version_1(-1), 64),
    ],
)
def test_a_cgroup_quota_caps_the_threads(control_groups, membership, files, expected):
    control_groups(membership, files)
    assert threads.thread_count() == expected


def test_n_jobs_counts_as_in_scikit_learn(control_groups):
    assert [threads.thread_count(n) for n in (None, -1, -2, -99, 3)] == [64, 64, 63, 1, 3]
    with pytest.raises(ValueError, match="non-zero integer"):
        threads.thread_count(0)


@pytest.mark.parametrize(
    ("membership", "name"), [("0::/", "memory.max"), ("3:memory:/", "memory/memory.limit_in_bytes")]
)
def test_a_job_beyond_the_cgroups_memory_is_refused(control_groups, membership, name):
    control_groups(membership, {name: 10**8})
    memory.require_memory(10**8, "the job", "shrink it")
    with pytest.raises(MemoryError, match=r"the job needs about 0\.2 GB.* 0\.1 GB: shrink it"):
        memory.require_memory(2e8, "the job", "shrink it")


def test_ctrl_c_stops_a_fit_that_would_never_end():
    code = """
        import numpy as np, ivmf
        X = np.random.default_rng(0).random((300, 300))
        ivmf.BayesianMF(max_iter=10**7, verbose=True).fit(X)
    """
    command = [sys.executable, "-c", dedent(code)]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as fit:
        try:
            assert any("step 1 of" in line for line in fit.stderr)
            fit.send_signal(signal.SIGINT)
            assert "KeyboardInterrupt" in fit.communicate(timeout=30)[1]
        finally:
            fit.kill()


def test_a_signal_stops_an_assignment_part_of_the_way():
    # The handler can only run in a call that looks for signals, or after its result is stored.
    printed = python("""
        import signal, numpy as np
        from ivmf import _core
        costs, done = np.outer(np.arange(1500.0), np.arange(1500.0)), []
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.02)
        try:
            done.extend(map(_core.assign, [costs]))
        except KeyboardInterrupt:
            print(len(done))
    """)
    assert printed == ["0"]


def test_numpy_rounds_to_nearest_after_any_call(kernel):
    ones = np.ones((300, 300))
    X = IntervalArray(ones)

    def assert_rounding_is_to_nearest():
        assert np.all(ones + 1e-30 == 1)
        assert np.all(ones - 1e-30 == 1)

    for call in (lambda: X @ X, lambda: X * X, lambda: ivmf.linalg.singular_value_bounds(X[:3])):
        call()
        assert_rounding_is_to_nearest()
    with pytest.raises(ValueError, match="shapes"):
        _core.matmul(ones, ones, ones[:2], ones[:2], 2)
    assert_rounding_is_to_nearest()


def test_the_fastest_kernel_path_is_taken_unless_another_is_forced():
    code = "from ivmf import _core; print(_core.kernel_path())"
    assert python(code) == _core.kernel_paths()[-1:]
    assert python(code, IVMF_KERNEL="baseline") == ["baseline"]
    with pytest.raises(AssertionError, match="unset IVMF_KERNEL or set it to one of baseline"):
        python(code, IVMF_KERNEL="abacus")


@x86
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_the_core_runs_on_a_processor_without_avx512():
    # Valgrind's processor lacks AVX-512, and stops at the first such instruction.
    code = """
        import numpy as np
        from ivmf import _core
        a = np.arange(16.0).reshape(4, 4)
        print(_core.kernel_path())
        for path in _core.kernel_paths():
            _core.use_kernel_path(path)
            assert _core.matmul(a - 1, a, a - 1, a, 1)[1][3, 3] == 506
            assert _core.assign(a * a).tolist() == [3, 2, 1, 0]
    """
    assert python(code, under=["valgrind", "-q", "--tool=none"]) in (["baseline"], ["avx2"])


@x86
@pytest.mark.skipif(not shutil.which("valgrind"), reason="needs valgrind")
def test_intervals_cannot_be_imported_where_rounding_is_not_directed():
    # Valgrind's processor always rounds to nearest.
    with pytest.raises(AssertionError, match="ImportError: this build of ivmf does not round"):
        python("from ivmf import IntervalArray", under=["valgrind", "-q", "--tool=none"])


@linux
@x86
@pytest.mark.parametrize("flags", ["", "-mavx2 -mfma", "-march=skylake-avx512"])
def test_a_copy_of_the_kernels_exports_nothing_that_the_linker_could_merge(tmp_path, flags):
    # Without optimisation nothing is inlined, so every shared function shows as a symbol.
    compiler = f"{sysconfig.get_config_var('CXX')} -std=c++20 -O0 {flags}".split()
    source, built = CPP / "kernels/kernels.cpp", tmp_path / "kernels.o"
    options = [f"-I{CPP}", "-DIVMF_KERNELS=avx2_kernels", "-c", source, "-o", built]
    subprocess.run([*compiler, *options], check=True)
    symbols = subprocess.check_output(["nm", "-C", "--extern-only", "--defined-only", built])
    assert [line.split()[-1] for line in symbols.splitlines()] == [b"ivmf::avx2_kernels"]


def test_the_data_types_linalg_isvd_and_help_load_only_numpy_and_scipy():
    loaded = python("""
        import contextlib, sys, ivmf, ivmf.cli
        X = ivmf.IntervalArray([[1, 2], [3, 5]], [[2, 3], [4, 7]])
        repr(ivmf.Observations([1], [2], [3])), ivmf.linalg.singular_value_bounds(X @ X)
        ivmf.isvd(X, 1), ivmf.isvd(X, 1, method="isvd4")
        sys.argv = ["ivmf", "--help"]
        with contextlib.suppress(SystemExit):
            ivmf.cli.main()
        print(*sys.modules)
    """)
    assert {"usage:", "scipy"} <= set(loaded)
    assert not {"sklearn", "pandas", "matplotlib", "mpi4py"} & set(loaded)


def test_every_public_name_loads():
    assert [name for name in ivmf.__all__ if not hasattr(ivmf, name)] == []


def test_a_checkout_without_its_core_says_how_to_build_it(tmp_path):
    (tmp_path / "ivmf").mkdir()
    shutil.copy(ivmf.__file__, tmp_path / "ivmf")
    command = [sys.executable, "-S", "-c", "import ivmf"]
    assert b"pip install -e" in subprocess.run(command, cwd=tmp_path, capture_output=True).stderr
