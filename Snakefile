# From photos to the tables of "Panoptic Segmentation-Based Attention for Image Captioning".
# The rules come with the package, so upgrading it upgrades them. Add rules of your own below.

from panocap.plan.workspace import RULES


configfile: f"{workflow.basedir}/config/config.yaml"


include: RULES


rule all:
    default_target: True
    input:
        TARGETS,
