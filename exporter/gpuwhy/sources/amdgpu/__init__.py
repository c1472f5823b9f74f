"""AMD GPUs through the sysfs files of the amdgpu driver. Every file is optional."""
