# A few thousand photos of COCO, for a laptop without a GPU. Settings were chosen on validation.
name: coco-cpu
device: auto
threads: 1

data:
  limit: {train: 3000, val: 500, test: 500}

regions: {things: light, stuff: light, shards: 8, min_stuff_area: 0.005}

features:
  default: {backbone: timm/resnet50.a1_in1k, max_side: 384}

# Figures are PanopticSegAtt's greedy validation CIDEr with 1,834 training photos, from one run each.
# Standardising includes a square root, which is worth 6 points. 256 units and 10 epochs reach 68.4,
# and 128 units and 7 epochs reach 60.6.
decoder: {embedding: 256, hidden: 256, attention: 64, standardise: true}
xe: {epochs: 10, batch_images: 20, learning_rate: 3.0e-3, decay_every: 1}
# A small model's samples at temperature 1 are far worse than its greedy caption, and a short run
# spends itself on improving those. Cooler samples without dropout reach 80.4; the paper's, 67.3 at most.
scst: {epochs: 3, batch_images: 20, learning_rate: 1.0e-4, baseline: others, temperature: 0.5, dropout: false}
