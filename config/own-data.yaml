# Your own photos and captions, on a CPU or a GPU. See docs/own-data.md.
name: own-data
device: auto
threads: 1
compare: [panoptic]

data:
  source: own
  folder: data/photos
  captions: data/captions.csv

vocabulary: {min_count: 2}

regions: {things: light, stuff: light, shards: 4, min_stuff_area: 0.005}
