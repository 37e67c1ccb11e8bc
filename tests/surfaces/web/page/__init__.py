"""The page, in real Chromium. This is a package so that its tests can share one browser."""
