"""Show what five CHASE_DB1 images and five minutes gain for a model that never saw that camera.

python scripts/fine_tuning_gain.py --data DATA -o runs/gain
"""

import argparse
import os
from pathlib import Path

import vasculum


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("VASCULUM_DATA", "."))
    parser.add_argument("-o", "--output", type=Path, required=True)
    options = parser.parse_args()
    chase, output = options.data / "CHASE_DB1", options.output

    others = [options.data / name for name in ("DRIVE", "STARE", "HRF")]
    before = vasculum.train(others, output / "before", recipe="fast-start", steps=1500)
    five = output / "five.csv"
    five.write_text("image,part\n" + "".join(f"Image_0{child}L,train\n" for child in range(1, 6)))
    after = vasculum.train(chase, output / "after", from_model=before, split=five, minutes=5)
    print(vasculum.evaluate(chase, [after, before]))


if __name__ == "__main__":
    main()
