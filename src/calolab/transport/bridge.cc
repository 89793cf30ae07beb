// Geant4 as a child process: one Primary in on stdin, one event out on stdout.
// bridge.py holds the other side of each record. Units are Geant4's: MeV, mm, ns.
//
//   bridge GDML VOLUMES PHYSICS_LIST CUT [bare | reference BIRKS (PHOTON_ENERGY INDEX)...]
//   bridge GDML VOLUMES survey | inspect X Y Z DX DY DZ
//
// VOLUMES has a line "INDEX NAME" for each active volume that the file does not tag itself.
// `bare` and `reference` are what calolab is measured against: the first scores nothing, and the
// second also has G4Cerenkov count photons and G4EmSaturation quench the energy.
// `survey` and `inspect` describe the geometry as JSON, and shoot nothing.

#include <unistd.h>

#include <cmath>
#include <cstdint>
#include <cstdio>
#include <iomanip>
#include <sstream>
#include <string>
#include <vector>

#include "G4Box.hh"
#include "G4EmSaturation.hh"
#include "G4Event.hh"
#include "G4GDMLParser.hh"
#include "G4GeometryManager.hh"
#include "G4HadronicProcessType.hh"
#include "G4IonTable.hh"
#include "G4LogicalVolumeStore.hh"
#include "G4LossTableManager.hh"
#include "G4Navigator.hh"
#include "G4OpticalParameters.hh"
#include "G4OpticalPhoton.hh"
#include "G4OpticalPhysics.hh"
#include "G4PhysListFactory.hh"
#include "G4PhysicalVolumeStore.hh"
#include "G4ReplicaNavigation.hh"
#include "G4RunManager.hh"
#include "G4UserStackingAction.hh"
#include "G4UserSteppingAction.hh"
#include "G4VExceptionHandler.hh"
#include "G4VPVParameterisation.hh"
#include "G4VUserDetectorConstruction.hh"
#include "G4VUserPrimaryGeneratorAction.hh"
#include "G4VoxelLimits.hh"
#include "Randomize.hh"

namespace {

struct Primary {
  int64_t pdg;
  long seeds[4];
  double energy, position[3], direction[3];
};

struct Summary {
  int64_t steps, escapes;
  double available, emEnergy, interaction[3], photons, quenched;
};

struct Step {
  float start[3], end[3], startTime, endTime, deposit, length, kinetic, mass, charge;
  int32_t track, volume;
};

struct Escape {
  float position[3], available;
};

Primary primary;
Summary summary;
std::vector<Step> steps;
std::vector<Escape> escapes;
std::vector<int> activeIndex;  // by logical volume; -1 where nothing is read out
FILE* out;

enum ExitStatus { kBadInput = 2, kFailed = 3 };

[[noreturn]] void Fail(ExitStatus status, const std::string& message) {
  std::fprintf(stderr, "\nBRIDGE FAILED: %s\n", message.c_str());
  _exit(status);
}

// Geant4 would drop an aborted event and go on, which would bias the tails.
struct Exceptions : G4VExceptionHandler {
  G4bool Notify(const char* origin, const char* code, G4ExceptionSeverity severity,
                const char* text) override {
    const auto message = std::string("G4Exception ") + code + " in " + origin + ": " + text;
    const bool inGdml = std::string(origin).rfind("G4GDML", 0) == 0;
    if (severity != JustWarning) Fail(inGdml ? kBadInput : kFailed, message);
    std::fprintf(stderr, "%s\n", message.c_str());
    return false;
  }
};

// What a particle can leave in a calorimeter: a baryon's mass stays locked up.
double Available(const G4ParticleDefinition* particle, double kinetic) {
  return kinetic + (particle->GetBaryonNumber() > 0 ? 0 : particle->GetPDGMass());
}

bool IsElectromagnetic(const G4ParticleDefinition* particle) {
  const int pdg = particle->GetPDGEncoding();
  return pdg == 22 || std::abs(pdg) == 11;
}

void Copy(const G4ThreeVector& from, float* to) {
  for (int axis = 0; axis < 3; ++axis) to[axis] = from[axis];
}

struct Geometry : G4VUserDetectorConstruction {
  G4GDMLParser parser;

  Geometry(const char* path, const std::string& named) {
    parser.Read(path, false);  // validation would fetch the schema from the network
    for (auto* volume : *G4LogicalVolumeStore::GetInstance()) {
      activeIndex.resize(std::max<size_t>(activeIndex.size(), volume->GetInstanceID() + 1), -1);
      for (const auto& tag : parser.GetVolumeAuxiliaryInformation(volume))
        if (tag.type == "Active") activeIndex[volume->GetInstanceID()] = std::stoi(tag.value);
      std::istringstream lines(named);
      std::string name;
      for (int index; lines >> index && std::getline(lines.ignore(), name);)
        if (volume->GetName() == name) activeIndex[volume->GetInstanceID()] = index;
    }
    if (!parser.GetWorldVolume()) Fail(kBadInput, std::string(path) + " sets up no world");
  }

  G4VPhysicalVolume* Construct() override { return parser.GetWorldVolume(); }
};

struct Gun : G4VUserPrimaryGeneratorAction {
  void GeneratePrimaries(G4Event* event) override {
    const G4ParticleDefinition* type = G4ParticleTable::GetParticleTable()->FindParticle(primary.pdg);
    if (!type && primary.pdg > 1000000000) type = G4IonTable::GetIonTable()->GetIon(primary.pdg);
    if (!type || type->IsShortLived())
      Fail(kBadInput, "Geant4 does not track the particle " + std::to_string(primary.pdg));
    summary.available = Available(type, primary.energy);
    if (IsElectromagnetic(type)) summary.emEnergy = summary.available;

    const double *p = primary.position, *d = primary.direction;
    auto* particle = new G4PrimaryParticle(type);
    particle->SetKineticEnergy(primary.energy);
    particle->SetMomentumDirection({d[0], d[1], d[2]});
    auto* vertex = new G4PrimaryVertex(p[0], p[1], p[2], 0);
    vertex->SetPrimary(particle);
    event->AddPrimaryVertex(vertex);
  }
};

struct Recorder : G4UserSteppingAction {
  const G4EmSaturation* saturation = nullptr;

  void UserSteppingAction(const G4Step* step) override {
    const G4Track* track = step->GetTrack();
    const G4StepPoint* post = step->GetPostStepPoint();
    const bool charged = step->GetPreStepPoint()->GetCharge() != 0;
    if (step->GetTotalEnergyDeposit() > 0 || (charged && step->GetStepLength() > 0)) RecordStep(step);
    if (post->GetStepStatus() == fWorldBoundary) {
      Escape& escape = escapes.emplace_back();
      Copy(post->GetPosition(), escape.position);
      escape.available = Available(track->GetDefinition(), post->GetKineticEnergy());
    } else if (track->GetParentID() == 0 || track->GetTrackStatus() == fStopAndKill) {
      RecordTruth(step);
    }
  }

  void RecordStep(const G4Step* step) const {
    const G4StepPoint *pre = step->GetPreStepPoint(), *post = step->GetPostStepPoint();
    const int volume = activeIndex[pre->GetPhysicalVolume()->GetLogicalVolume()->GetInstanceID()];
    if (volume < 0) return;
    Step& record = steps.emplace_back();
    Copy(pre->GetPosition(), record.start);
    Copy(post->GetPosition(), record.end);
    record.startTime = pre->GetGlobalTime();
    record.endTime = post->GetGlobalTime();
    record.deposit = step->GetTotalEnergyDeposit();
    record.length = step->GetStepLength();
    record.kinetic = pre->GetKineticEnergy();
    record.mass = pre->GetMass();
    record.charge = step->GetTrack()->GetDefinition()->GetPDGCharge();
    record.track = step->GetTrack()->GetTrackID();
    record.volume = volume;
    if (saturation) summary.quenched += saturation->VisibleEnergyDepositionAtAStep(step);
  }

  static void RecordTruth(const G4Step* step) {
    const G4StepPoint* post = step->GetPostStepPoint();
    const G4VProcess* process = post->GetProcessDefinedStep();
    if (!process) return;
    if (step->GetTrack()->GetParentID() == 0 && process->GetProcessSubType() == fHadronInelastic &&
        std::isnan(summary.interaction[0]))
      for (int axis = 0; axis < 3; ++axis) summary.interaction[axis] = post->GetPosition()[axis];
    // The electromagnetic part of a shower is what hadrons (nearly all pi0) decay into.
    if (process->GetProcessType() == fDecay && !step->GetTrack()->GetDefinition()->GetLeptonNumber())
      for (const G4Track* product : *step->GetSecondaryInCurrentStep())
        if (IsElectromagnetic(product->GetDefinition())) summary.emEnergy += product->GetTotalEnergy();
  }
};

struct PhotonCounter : G4UserStackingAction {
  G4ClassificationOfNewTrack ClassifyNewTrack(const G4Track* track) override {
    if (track->GetDefinition() != G4OpticalPhoton::Definition()) return fUrgent;
    summary.photons += 1;
    return fKill;
  }
};

// Gives every active material the optical constants that follow `reference`.
void SetUpReference(const std::vector<std::string>& numbers, G4VModularPhysicsList* physics) {
  std::vector<double> energies, indices;
  for (size_t i = 1; i + 1 < numbers.size(); i += 2) {
    energies.push_back(std::stod(numbers[i]));
    indices.push_back(std::stod(numbers[i + 1]));
  }
  auto* optics = new G4MaterialPropertiesTable;
  optics->AddProperty("RINDEX", energies, indices);
  for (auto* volume : *G4LogicalVolumeStore::GetInstance()) {
    if (activeIndex[volume->GetInstanceID()] < 0) continue;
    volume->GetMaterial()->SetMaterialPropertiesTable(optics);
    volume->GetMaterial()->GetIonisation()->SetBirksConstant(std::stod(numbers[0]));
  }
  physics->RegisterPhysics(new G4OpticalPhysics(0));
  G4OpticalParameters::Instance()->SetProcessActivation("Scintillation", false);
  G4OpticalParameters::Instance()->SetCerenkovTrackSecondariesFirst(false);
}

// One line of JSON: for each active volume, the range of electrons from 100 eV up, in
// steps of a factor two. Quenching a photon's local deposit needs it.
void DescribeVolumes() {
  std::string line;
  for (auto* volume : *G4LogicalVolumeStore::GetInstance()) {
    const int index = activeIndex[volume->GetInstanceID()];
    if (index < 0) continue;
    line += (line.empty() ? "\"" : ",\"") + std::to_string(index) + "\":";
    for (int octave = 0; octave < 20; ++octave) {
      const double range = G4LossTableManager::Instance()->GetRange(
          G4ParticleTable::GetParticleTable()->FindParticle(11), std::ldexp(1e-4, octave),
          volume->GetMaterialCutsCouple());
      char number[32];
      std::snprintf(number, sizeof number, "%c%.6e", octave ? ',' : '[', range);
      line += number;
    }
    line += "]";
  }
  std::fprintf(out, "{%s}\n", line.c_str());
  std::fflush(out);
}

// Prints the index and the bounding box of every placement of an active volume within `mother`.
void PrintBoxes(const G4LogicalVolume* mother, const G4AffineTransform& toWorld, const char*& comma) {
  for (size_t i = 0; i < mother->GetNoDaughters(); ++i) {
    G4VPhysicalVolume* placed = mother->GetDaughter(i);
    const G4LogicalVolume* volume = placed->GetLogicalVolume();
    for (int copy = 0; copy < placed->GetMultiplicity(); ++copy) {
      G4VSolid* solid = volume->GetSolid();
      if (auto* rule = placed->GetParameterisation()) {
        rule->ComputeTransformation(copy, placed);
        solid = rule->ComputeSolid(copy, placed);
        solid->ComputeDimensions(rule, copy, placed);
      } else if (placed->IsReplicated()) {
        G4ReplicaNavigation().ComputeTransformation(copy, placed);
      }
      const auto own = G4AffineTransform(placed->GetRotation(), placed->GetTranslation()) * toWorld;
      if (const int index = activeIndex[volume->GetInstanceID()]; index >= 0) {
        double low[3], high[3];
        for (int axis = 0; axis < 3; ++axis)
          solid->CalculateExtent(EAxis(axis), G4VoxelLimits(), own, low[axis], high[axis]);
        std::fprintf(out, "%s[%d,%.6f,%.6f,%.6f,%.6f,%.6f,%.6f]", comma, index, low[0], low[1],
                     low[2], high[0], high[1], high[2]);
        comma = ",";
      }
      PrintBoxes(volume, own, comma);
    }
  }
}

void Survey(const G4VPhysicalVolume* world) {
  const auto* box = dynamic_cast<const G4Box*>(world->GetLogicalVolume()->GetSolid());
  if (!box) Fail(kBadInput, "the world of the GDML file must be a box");
  std::ostringstream names, materials;
  const char* comma = "";
  for (const auto* volume : *G4LogicalVolumeStore::GetInstance()) {
    names << comma << std::quoted(std::string(volume->GetName()));
    materials << comma << std::quoted(std::string(volume->GetMaterial()->GetName()));
    comma = ",";
  }
  std::fprintf(out, R"({"world":[%.6f,%.6f,%.6f],"names":[%s],"materials":[%s],"boxes":[)",
               2 * box->GetXHalfLength(), 2 * box->GetYHalfLength(), 2 * box->GetZHalfLength(),
               names.str().c_str(), materials.str().c_str());
  PrintBoxes(world->GetLogicalVolume(), G4AffineTransform(), comma = "");
  std::fprintf(out, "]}");
}

// Adds up the material along a ray. Geant4 reports each overlap as a warning.
void Inspect(G4VPhysicalVolume* world, char** ray) {
  for (auto* placed : *G4PhysicalVolumeStore::GetInstance()) placed->CheckOverlaps(300, 1e-4, false);
  G4GeometryManager::GetInstance()->CloseGeometry();
  G4ThreeVector point(std::stod(ray[0]), std::stod(ray[1]), std::stod(ray[2]));
  const G4ThreeVector direction(std::stod(ray[3]), std::stod(ray[4]), std::stod(ray[5]));
  G4Navigator navigator;
  navigator.SetWorldVolume(world);
  double radiation = 0, interaction = 0, safety;
  while (const auto* placed = navigator.LocateGlobalPointAndSetup(point, &direction, true, false)) {
    const double step = navigator.ComputeStep(point, direction, kInfinity, safety);
    const G4Material* material = placed->GetLogicalVolume()->GetMaterial();
    radiation += step / material->GetRadlen();
    interaction += step / material->GetNuclearInterLength();
    point += step * direction;
    navigator.SetGeometricallyLimitedStep();
  }
  std::fprintf(out, R"({"radiation_lengths":%g,"interaction_lengths":%g})", radiation, interaction);
}

G4VModularPhysicsList* ReferenceList(const std::string& name) {
  G4PhysListFactory factory(0);
  if (factory.IsReferencePhysList(name)) return factory.GetReferencePhysList(name);
  std::string known;
  for (const auto& list : factory.AvailablePhysLists()) known += " " + list;
  known += ", each with an optional ending:";
  for (const auto& ending : factory.AvailablePhysListsEM()) known += " " + ending;
  Fail(kBadInput, "unknown physics list '" + name + "'; Geant4 has" + known);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 4) Fail(kBadInput, "too few arguments; bridge.cc lists them");
  const std::string mode = argc > 5 ? argv[5] : "";
  out = fdopen(dup(STDOUT_FILENO), "wb");
  dup2(STDERR_FILENO, STDOUT_FILENO);  // Geant4's own printing must not reach the records

  auto* run = new G4RunManager;
  new Exceptions;
  auto* geometry = new Geometry(argv[1], argv[2]);
  if (const std::string task = argv[3]; task == "survey" || task == "inspect") {
    task == "survey" ? Survey(geometry->Construct()) : Inspect(geometry->Construct(), argv + 4);
    std::fflush(out);
    _exit(0);
  }
  run->SetUserInitialization(geometry);
  auto* physics = ReferenceList(argv[3]);
  physics->SetDefaultCutValue(std::stod(argv[4]));
  if (mode == "reference") SetUpReference({argv + 6, argv + argc}, physics);
  run->SetUserInitialization(physics);
  run->SetUserAction(new Gun);
  auto* recorder = new Recorder;
  if (mode != "bare") run->SetUserAction(recorder);
  if (mode == "reference") run->SetUserAction(new PhotonCounter);
  run->Initialize();
  if (!run->ConfirmBeamOnCondition()) Fail(kFailed, "Geant4 refused to start a run");
  run->RunInitialization();
  if (mode == "reference") {
    auto* saturation = G4LossTableManager::Instance()->EmSaturation();
    saturation->InitialiseG4Saturation();
    recorder->saturation = saturation;
  }
  DescribeVolumes();

  for (int event = 0; std::fread(&primary, sizeof primary, 1, stdin) == 1; ++event) {
    summary = {0, 0, 0, 0, {NAN, NAN, NAN}, 0, 0};
    steps.clear();
    escapes.clear();
    G4Random::getTheEngine()->setSeeds(primary.seeds, 4);
    run->ProcessOneEvent(event);
    run->TerminateOneEvent();
    summary.steps = steps.size();
    summary.escapes = escapes.size();
    std::fwrite(&summary, sizeof summary, 1, out);
    std::fwrite(steps.data(), sizeof(Step), steps.size(), out);
    std::fwrite(escapes.data(), sizeof(Escape), escapes.size(), out);
    std::fflush(out);
  }
  _exit(0);  // tearing Geant4 down takes longer than leaving it
}
