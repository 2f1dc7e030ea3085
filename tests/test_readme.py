import re
import subprocess
import sys
from pathlib import Path


def test_the_example_runs(tmp_path):
    readme = (Path(__file__).parents[1] / "README.md").read_text("utf-8")
    (example,) = re.findall(r"```python\n(.*?)```", readme, re.DOTALL)
    script = f"import torch; torch.manual_seed(0)\n{example}\nprint(report.verdict)"
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("passed\n", "")
    assert (tmp_path / "report.html").is_file()
