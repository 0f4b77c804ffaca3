"""Discovery, decoding and encoding of images, masks and tables."""
