"""From a photo's bytes to pixels: decoding, checks, the cervix region, denoising and variants."""
