# The smallest run through every rule. It needs no download.
name: tiny
device: cpu
precision: fp32
threads: 1
data: {source: demo, limit: {train: 24, val: 4, test: 12}}
vocabulary: {min_count: 1}
grounding: {min_count: 5}
regions: {things: annotations, stuff: annotations, shards: 2}
features: {default: {backbone: tiny}}
decoder: {embedding: 32, hidden: 32, attention: 8, dropout: 0.1, standardise: true}
xe: {epochs: 8, batch_images: 4, learning_rate: 2.0e-2}
scst: {epochs: 1, batch_images: 8}
