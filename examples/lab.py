"""Write lab.csv: simulated river water, above and below an old mine. No value in it is real.

Ca, Mg and SO4 are in mg/L, and the other analytes in µg/L. Usage: python lab.py [FOLDER]
"""

import io
import sys
from pathlib import Path

import ivmf

text = io.StringIO()
ivmf.write_table(ivmf.datasets.make_laboratory(random_state=0)[0], text)
folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
heading = "# Simulated data, from lab.py\n"
(folder / "lab.csv").write_text(heading + text.getvalue().replace("<=", "<"), "utf-8")
