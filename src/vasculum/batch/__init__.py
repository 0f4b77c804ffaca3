"""Fills a result directory from many images. Start reading at `runner.run_batch`."""
