# This workspace's settings. With nothing more here, a run is the paper on all of COCO.
#
# Add only what you change: all else comes from the package, so that an upgrade brings its new keys.
# `panocap defaults` prints those values, and README.md beside this file explains every key.

name: coco
