"""What is measured at each voxel. Each block is a function on 2-D and 3-D arrays."""
