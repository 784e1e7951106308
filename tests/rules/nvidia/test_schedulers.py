"""Jobs: a grant is never widened, and a job without one is told how to ask."""

import pytest
from support import hosts
from support.hosts import cause, commands
from support.kernels import codes, said
from support.machine import on_machine

MASK = "CUDA_VISIBLE_DEVICES"
JOB = {"SLURM_JOB_ID": "8", "SLURM_JOB_NODELIST": "node1", "SLURMD_NODENAME": "node1"}
ADOPTED = {"SLURM_JOB_ID": "8", "SLURM_CONF": "/etc/slurm.conf", "SSH_CONNECTION": "a 1 b 22"}


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("env", "request_"),
    [
        ({"SLURM_JOB_ID": "8", MASK: "NoDevFiles"}, "--gres=gpu:1"),
        ({"PBS_JOBID": "8.head", MASK: ""}, "ngpus=1"),
        ({"PBS_JOBID": "8.head", "PBS_VERSION": "TORQUE-6.1", MASK: ""}, "nodes=1:gpus=1"),
        ({"LSB_JOBID": "8", MASK: ""}, '-gpu "num=1"'),
        ({"SGE_O_HOME": "/home", MASK: "-1"}, "-l gpu=1"),
        ({"SLURM_JOB_ID": "8", MASK: "", **hosts.HUB}, "c.SlurmSpawner.req_gres"),
        ({"SLURM_JOB_ID": "8", MASK: "", "SLURM_JOB_NAME": "sys/dashboard/sys/lab"}, "native:"),
    ],
)
def test_a_mask_that_grants_nothing(box, env, request_):
    box.path_for_both(box.driver)
    box.env |= env
    finding = cause(box.check(), "job-without-gpu")
    assert request_ in commands(finding)
    assert MASK not in commands(finding)


def test_a_grant_is_healthy(box):
    box.gpus(4)
    box.path_for_both(box.driver)
    box.env |= {"SLURM_JOB_ID": "8", "SLURM_JOB_GPUS": "0", MASK: "0"}
    assert codes(box.check()) == []


@pytest.mark.full
def test_an_empty_mask_outside_a_job_is_the_users_own(box):
    box.path_for_both(box.driver)
    box.env[MASK] = ""
    assert cause(box.check(), "devices-masked")["proven"]


@pytest.mark.full
@pytest.mark.parametrize("where", ["kernel.json", "cell"])
def test_no_experiment_lifts_a_mask_in_a_job_without_gpus(box, where):
    box.path_for_both(box.driver)
    box.env |= JOB
    box.kernelspec({MASK: ""} if where == "kernel.json" else None)
    report = box.check_in_kernel(*[f"%env {MASK}=-1"] * (where == "cell"))
    assert not cause(report, "job-without-gpu")["proven"]
    assert report["shell"]["gpus"] == []


@pytest.mark.full
def test_reaching_gpus_without_a_grant_is_a_note(box):
    box.path_for_both(box.driver)
    box.env |= JOB
    report = box.check()
    assert report["verdict"] == "ok"
    assert [(f["code"], f["severity"]) for f in report["findings"]] == [("job-without-gpu", "note")]


@pytest.mark.full
def test_a_path_fault_in_a_job_is_fixed_in_the_job_script(box):
    box.bashrc(f"export LD_LIBRARY_PATH={box.driver}")
    box.env |= {"SLURM_JOB_ID": "8", "SLURM_STEP_GPUS": "3", MASK: "0"}
    finding = cause(box.check(), "library-not-on-path")
    assert "job script" in finding["fix"]["lasting"]["text"]


@pytest.mark.parametrize("sign", ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"])
@on_machine
def test_a_job_that_is_refused_every_card(machine, sign):
    machine.gpus(4)
    hosts.fail_to_open("nvidia[0-9]*", "EPERM")
    machine.env[sign] = "8"
    assert "4 device files" in said(cause(machine.check(), "job-without-gpu"))


@on_machine
def test_other_jobs_cards_are_not_failed_cards(machine):
    machine.gpus(4)
    hosts.fail_to_open("nvidia[013]", "EPERM")
    hosts.log(hosts.xid(1, 79))
    machine.env |= {"SLURM_JOB_ID": "8", "SLURM_JOB_GPUS": "2", MASK: "0"}
    report = machine.check()
    assert (codes(report), len(report["kernel"]["gpus"])) == ([], 1)


@on_machine
def test_a_granted_job_that_is_refused_is_the_admins_matter(machine):
    machine.gpus(2)
    hosts.fail_to_open("nvidia[0-9]*", "EPERM")
    machine.env |= {"SLURM_JOB_ID": "8", "SLURM_JOB_GPUS": "0", MASK: "0"}
    assert "admin" in cause(machine.check(), "device-access-revoked")["fix"]["text"]


@on_machine
def test_a_job_on_a_node_without_cards(machine):
    machine.env["PBS_JOBID"] = "8"
    assert "no NVIDIA card" in said(cause(machine.check(), "job-without-gpu"))


@on_machine
def test_a_job_whose_variables_tell_nothing_does_not_hide_a_host_fault(machine):
    machine.cards()
    machine.driver_libraries()
    machine.env["PBS_JOBID"] = "8"
    cause(machine.check(), "driver-not-loaded")


@on_machine
def test_the_shell_of_salloc_is_still_on_the_login_node(machine):
    machine.env |= {"SLURM_JOB_ID": "8", "SLURM_GPUS": "1"}
    assert commands(cause(machine.check(), "job-without-gpu")) == "srun jupyter lab"


@pytest.mark.parametrize(
    ("env", "code"), [(ADOPTED, "driver-version-mismatch"), (JOB, "job-without-gpu")]
)
@on_machine
def test_an_adopted_ssh_session_hides_no_fault(machine, env, code):
    machine.cards()
    machine.module("535.183.01")
    machine.nodes()
    machine.driver_libraries()
    machine.env |= env
    cause(machine.check(), code)


def test_an_adopted_ssh_session_that_works_gets_no_note(gpu):
    gpu.env |= ADOPTED
    assert codes(gpu.check()) == []


@pytest.mark.full
def test_the_mask_of_an_adopted_ssh_session_is_no_grant(gpu):
    gpu.bashrc(f"export {MASK}=3")
    gpu.env |= {**ADOPTED, MASK: "3"}
    finding = cause(gpu.check(), "devices-masked")
    assert (finding["proven"], finding["origin"]["line"]) == (True, 4)
    assert "job script" not in said(finding)


@on_machine
def test_an_ssh_session_adopted_into_a_job_without_gpus(machine):
    machine.gpus(2)
    hosts.fail_to_open("nvidia[0-9]*", "EPERM")
    machine.env |= ADOPTED
    assert "one of your jobs" in said(cause(machine.check(), "job-without-gpu"))


def in_a_container_with(machine, nodes, mask):
    machine.gpus(4)
    hosts.remove(f"nvidia[!{nodes}cu-]")
    machine.env |= {**JOB, "SLURM_STEP_GPUS": ",".join(nodes), MASK: mask}
    return machine.check()


@on_machine
def test_a_container_renumbers_the_jobs_gpu(machine):
    finding = cause(in_a_container_with(machine, "2", "2"), "devices-masked")
    assert "renumbers it 0" in said(finding["evidence"])
    assert "ConstrainDevices" in finding["fix"]["lasting"]["text"]
    assert (commands(finding), finding["proven"]) == ("", False)


@on_machine
def test_a_container_renumbers_one_of_two_gpus_away(machine):
    report = in_a_container_with(machine, "12", "1,2")
    assert (report["verdict"], codes(report)) == ("ok", ["devices-differ"])


@on_machine
def test_a_container_and_a_job_that_both_count_from_zero(machine):
    assert codes(in_a_container_with(machine, "12", "0,1")) == []


@on_machine
def test_a_job_script_undoes_the_numbering_of_the_cgroup(machine):
    machine.gpus(4)
    hosts.fail_to_open("nvidia[013]", "EPERM")
    machine.env |= {**JOB, "SLURM_JOB_GPUS": "2", MASK: "2"}
    finding = cause(machine.check(), "devices-masked")
    assert "your job script" in finding["fix"]["text"]
    assert "ConstrainDevices" not in said(finding)
