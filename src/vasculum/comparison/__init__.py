"""Measures change between two photographs of one eye: `vasculum compare`.

It writes under the result directory's `comparison/`:

    changes.csv      A row for each pair, in order. `baseline` and `follow_up` are values of `image`
                     in `measurements.csv`. `picture` is empty, or relative to the result directory.
    vessels.csv      A row for each matched vessel, with its position in both photographs.
    pairs/ID.webp    Two frames that alternate: the baseline, and the follow-up warped onto it.
    pairs/ID.json    The pair's `PairResult`, from which a repeated call resumes.
    format.json      The format version.

`ID` joins the `batch.result_directory.get_image_token` of the two images with a hyphen, so that
`batch.erasure` can delete the files of a forgotten photograph. They contain no name or metadata.

Modules:
    runner: `compare`, which calls the others; `tables` writes its rows, and `pair_store` its files.
    study_images, pairing: What the database knows of each photograph, and which are compared.
    processing: One pair's job: `registration`, `matching`, `profiles`, `changes`, then `flicker`.
    records, reasons: A job's input and result, and the codes of `reason_codes`.
"""
