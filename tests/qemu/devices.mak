# SPDX-License-Identifier: GPL-2.0
# The devices that scripts/vm uses; every other one is left out of the build.
CONFIG_I440FX=y
CONFIG_VIRTIO_PCI=y
CONFIG_VIRTIO_9P=y
CONFIG_VIRTIO_SERIAL=y
