def ToyModel : SchedMachineModel {
  let IssueWidth = 4;
  let MicroOpBufferSize = 32;
  let LoadLatency = 4;
  let CompleteModel = 0;
}

let SchedModel = ToyModel in {

def ToyP0 : ProcResource<1>;
def ToyP1 : ProcResource<1>;
def ToyP01 : ProcResGroup<[ToyP0, ToyP1]>;
defvar ToyMultiplier = ToyP1;
def ToyLSU : ProcResource<3>;
let Super = ToyLSU in def ToyLoad : ProcResource<3>;
let Super = ToyLSU in def ToyStore : ProcResource<2>;

multiclass ToyWriteRes<SchedWrite RW, list<ProcResourceKind> Ports, int Lat = 1,
                       list<int> Res = [1], int UOps = 1> {
  def : WriteRes<RW, Ports> {
    let Latency = Lat;
    let ReleaseAtCycles = Res;
    let NumMicroOps = UOps;
  }
}

multiclass ToyWriteResPair<Foldable RW, list<ProcResourceKind> Ports, int Lat = 1,
                           list<int> Res = [1], int UOps = 1> {
  defm : ToyWriteRes<RW, Ports, Lat, Res, UOps>;
  defm : ToyWriteRes<RW.Folded, !listconcat([ToyLoad], Ports),
                     !add(Lat, ToyModel.LoadLatency), !listconcat([1], Res), UOps>;
}

def : ReadAdvance<ReadAfterLd, ToyModel.LoadLatency>;

defm : ToyWriteResPair<WriteALU, [ToyP01], 1, [1], 1>; // Simple operations.
defm : ToyWriteResPair<WriteMul, [ToyMultiplier], 3, [1], 1>;
defm : ToyWriteRes<WriteShift, [ToyP0], 1, [1], 1>;
defm : ToyWriteRes<WriteStore, [ToyStore], 1, [1], 0>;
defm : ToyWriteRes<WriteMask, [], 5, [], 0>;
defm : ToyWriteRes<WriteSystem, [ToyP01], 100, [100], 100>;

def ToyWriteCrypt : SchedWriteRes<[ToyP0]> {
  let Latency = 4;
  let ReleaseAtCycles = [1];
  let NumMicroOps = 1;
}
def : SchedAlias<WriteCrypt, ToyWriteCrypt>;

def ToyWriteENCrm : SchedWriteRes<[ToyLoad, ToyP0]> {
  let Latency = !add(ToyModel.LoadLatency, 2);
  let ReleaseAtCycles = [1, 1];
  let NumMicroOps = 1;
}
def : InstRW<[ToyWriteENCrm], (instrs ENCrm)>;

def ToyWriteZero : SchedWriteRes<[]> {
  let Latency = 0;
  let ReleaseAtCycles = [];
  let NumMicroOps = 1;
}
def ToyWriteIdiom : SchedWriteVariant<[
    SchedVar<MCSchedPredicate<CheckSameRegOperand<1, 2>>, [ToyWriteZero]>,
    SchedVar<NoSchedPred, [WriteALU]>
]>;
def : InstRW<[ToyWriteIdiom], (instrs XORrr)>;

} // SchedModel
